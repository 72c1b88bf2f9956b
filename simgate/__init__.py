"""simgate decides whether a robot policy's checkpoint may go on the fleet.

The public interface is the `simgate` command and the file formats under docs/. Every module below this
package is internal and may change in any release.
"""

from simgate import offline

__version__ = "0.1.0"
__all__ = ["__version__"]

offline.apply()
