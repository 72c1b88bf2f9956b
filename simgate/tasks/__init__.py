"""Tasks: what one declares, how a workspace finds its own, and the interface by which an engine runs one."""
