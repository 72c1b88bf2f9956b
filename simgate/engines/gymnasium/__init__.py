"""The Gymnasium engine."""
