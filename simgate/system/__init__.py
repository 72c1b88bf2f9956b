"""What simgate needs from the machine: processes, hashes, text and the terminal."""
