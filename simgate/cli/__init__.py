"""The `simgate` command line: the flags and help text of each command.

The work is done in `simgate.commands`. A command imports its module from there only when it runs, which keeps `--help`
fast.
"""
