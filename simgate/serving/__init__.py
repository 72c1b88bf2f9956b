"""What an unattended workspace does, and whom it tells."""
