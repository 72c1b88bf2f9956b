"""Tables as people keep them, read as named columns."""
