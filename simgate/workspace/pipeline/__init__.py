"""The DVC pipeline of a workspace: its file, its graph and its stages."""
