"""What lets evidence outlive the code that wrote it: the formats of stored files, and declared versions."""
