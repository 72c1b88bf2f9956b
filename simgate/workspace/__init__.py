"""A workspace on disk: its paths, settings, stored formats, plug-ins and DVC pipeline."""
