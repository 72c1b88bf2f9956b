"""Find what a release of simgate has changed on purpose since an earlier decision. That warns, and never holds.

Each part of simgate that affects an episode or a verdict declares a version, and a decision records those it rests on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from simgate.engines.catalogue import ENGINES
from simgate.faults.catalogue import FAULTS
from simgate.gate.checks import check
from simgate.gate.checks.check import Check
from simgate.rollout.behaviour import episode_versions
from simgate.scenarios import provisional as growth
from simgate.tasks.zoo import ZOO
from simgate.workspace.versions import Version, VersionNumbers

GATE_PART = "gate"
"""The part that is the gate's rules."""
PROVISIONAL_PART = "provisional-scenarios"
"""The part that makes provisional scenarios from incidents."""
_PART_NAMES = {
    "loop": "the episode loop",
    "monitors": "the monitors",
    GATE_PART: "the gate's rules",
    PROVISIONAL_PART: "the provisional scenarios",
}
"""What a message calls each part. Any other part is KIND/NAME, such as engine/mujoco."""


@dataclass(frozen=True)
class Upgrade:
    """A change in the declared version of one part of simgate."""

    part: str
    before: int
    after: int

    def __str__(self) -> str:
        kind_and_name = self.part.replace("/", " ", 1)
        name = _PART_NAMES.get(self.part, f"the {kind_and_name}")
        version = declared_versions().get(self.part, Version(1))
        changes = version.changes_between(self.before, self.after)
        return f"simgate has changed {name} from version {self.before} to {self.after}. {changes}".strip()


def declared_versions(
    tasks: Iterable[str] = ZOO, engines: Iterable[str] = ENGINES, faults: Iterable[str] = FAULTS
) -> dict[str, Version]:
    """Return the version of every part that a decision on these tasks, engines and faults depends on."""
    return episode_versions(tasks, engines, faults) | {GATE_PART: check.VERSION, PROVISIONAL_PART: growth.VERSION}


def upgrades_between(before: VersionNumbers, after: VersionNumbers) -> list[Upgrade]:
    """Return the parts that both sides use, and whose versions differ."""
    shared_parts = sorted(before.keys() & after.keys())
    return [Upgrade(part, before[part], after[part]) for part in shared_parts if before[part] != after[part]]


def upgrades_since(recorded: VersionNumbers) -> list[Upgrade]:
    """Compare the versions on record with those of the installed release."""
    installed = {part: version.number for part, version in declared_versions().items()}
    return upgrades_between(recorded, installed)


def check_upgrades(shipped: Iterable[VersionNumbers], current: VersionNumbers) -> Iterator[Check]:
    """Warn of each part whose version has changed since the last `ship`.

    `shipped` has the oldest decision first, so that a part which changed twice is reported in full.
    """
    upgrades: dict[str, Upgrade] = {}
    for shipped_versions in shipped:
        for upgrade in upgrades_between(shipped_versions, current):
            upgrades.setdefault(upgrade.part, upgrade)
    for part, upgrade in upgrades.items():
        numbers = {"before": float(upgrade.before), "after": float(upgrade.after)}
        yield Check(name=f"upgrade/{part}", status="warn", reason=f"Since the last `ship`, {upgrade}", numbers=numbers)
