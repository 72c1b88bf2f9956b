"""What each fault must do, on every engine that offers it. The modules follow the categories of faults."""

from simgate.conformance.cases import bodies, cameras, cell, instructions, servos, signals, terrain

_MODULES = (bodies, servos, cell, terrain, signals, instructions, cameras)

CASES = [case for module in _MODULES for case in module.cases.registered]
"""Where a fault has several cases, the first one that a task can run counts."""
