"""A mobile robot that crosses an aisle."""
