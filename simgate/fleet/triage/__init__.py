"""Classify each incident by its failure mode, its gap category and its severity."""
