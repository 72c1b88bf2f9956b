"""Ingest what the fleet sends: read its files, check their rows, and store the trials and incidents."""
