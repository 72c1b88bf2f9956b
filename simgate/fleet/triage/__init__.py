"""What each incident is: its failure mode, its gap category and its severity."""
