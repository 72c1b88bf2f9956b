"""simgate decides whether a robot policy's checkpoint may go on the fleet.

    workspace = simgate.Workspace.open("~/cell")
    episodes = workspace.rollout(checkpoint="v2", scenarios=["uphill"], episodes=100)
    decision = workspace.run(candidate="v2")

The public interface is the `simgate` command, the file formats under docs/, the names that `simgate`,
`simgate.batched`, `simgate.plugins` and `simgate.training` export, and the Isaac Lab tasks that `simgate.isaac_tasks`
registers. All else is internal and may change in any release.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from simgate.errors import InputError, SimgateError
from simgate.system import offline

if TYPE_CHECKING:
    from simgate.api.evaluation import evaluate
    from simgate.api.results import CheckResult, DecisionResult, Result
    from simgate.api.workspace import Workspace

__version__ = "0.2.0"
__all__ = [
    "CheckResult",
    "DecisionResult",
    "InputError",
    "Result",
    "SimgateError",
    "Workspace",
    "__version__",
    "evaluate",
]
_MODULE_BY_NAME = {
    "CheckResult": "simgate.api.results",
    "DecisionResult": "simgate.api.results",
    "Result": "simgate.api.results",
    "Workspace": "simgate.api.workspace",
    "evaluate": "simgate.api.evaluation",
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `import simgate` stays instant."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'simgate' has no attribute '{name}'")
    return pkgutil.resolve_name(f"{_MODULE_BY_NAME[name]}:{name}")


offline.apply()
