"""simgate decides whether a robot policy's checkpoint may go on the fleet.

The public interface is the `simgate` command, the file formats under docs/, `simgate.training.make_env`, and the
Isaac Lab tasks that importing `simgate.isaac_tasks` registers. All else is internal and may change in any release.
"""

from simgate import offline

__version__ = "0.2.0"
__all__ = ["__version__"]

offline.apply()
