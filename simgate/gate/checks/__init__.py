"""The gate's checks, one module for each kind of evidence. `check.py` says how they combine into a verdict."""
