"""The work behind each command. The command line and the Python API both call these functions.

A command's function takes the workspace first, and returns a `CommandOutput`. Its other arguments and its docstring are
those of a method of `simgate.Workspace`, so they are public. Heavy imports are inside the functions, so that a command
loads only what it uses.
"""
