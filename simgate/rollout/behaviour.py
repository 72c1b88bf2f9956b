"""The parts of simgate that affect an episode, by the names under which their versions are stored."""

from collections.abc import Iterable

from simgate.engines.catalogue import ENGINES
from simgate.faults.catalogue import FAULTS
from simgate.rollout.loop import episode_loop, monitors
from simgate.tasks.zoo import ZOO, zoo_task
from simgate.workspace.versions import Version

# The prefixes of the parts' names.
FAULT_PREFIX = "fault/"
TASK_PREFIX = "task/"
ENGINE_PREFIX = "engine/"


def episode_versions(tasks: Iterable[str], engines: Iterable[str], faults: Iterable[str]) -> dict[str, Version]:
    """Return the declared version of each part that episodes of these tasks, engines and faults depend on.

    A workspace task has no declared version. It counts by the hash of its files.
    """
    versions = {"loop": episode_loop.VERSION, "monitors": monitors.VERSION}
    versions |= {TASK_PREFIX + name: zoo_task(name).version for name in tasks if name in ZOO}
    versions |= {ENGINE_PREFIX + name: ENGINES[name].version for name in engines if name in ENGINES}
    versions |= {FAULT_PREFIX + name: FAULTS[name].version for name in faults if name in FAULTS}
    return dict(sorted(versions.items()))
