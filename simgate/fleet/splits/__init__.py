"""Read a bag that its recorder split into several files as one recording."""
