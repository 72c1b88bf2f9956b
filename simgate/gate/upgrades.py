"""What a release of simgate has changed on purpose since an earlier decision. That warns, and never holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from simgate.engines.catalogue import ENGINES
from simgate.faults.catalogue import FAULTS
from simgate.gate.checks import check as checks
from simgate.gate.checks.check import Check
from simgate.rollout.behaviour import episode_versions
from simgate.scenarios import growth
from simgate.tasks.zoo import ZOO
from simgate.workspace.versions import Version, VersionNumbers

GATE = "gate"
PROVISIONAL = "provisional-scenarios"
_CALLED = {
    "loop": "the episode loop",
    "monitors": "the monitors",
    GATE: "the gate's rules",
    PROVISIONAL: "the provisional scenarios",
}


@dataclass(frozen=True)
class Upgrade:
    part: str
    before: int
    after: int

    def __str__(self) -> str:
        called = _CALLED.get(self.part) or f"the {self.part.replace('/', ' ', 1)}"
        version = declared_versions().get(self.part, Version(1))
        changed = f"simgate has changed {called} from version {self.before} to {self.after}."
        return f"{changed} {version.changes_between(self.before, self.after)}".strip()


def declared_versions(
    tasks: Iterable[str] = ZOO, engines: Iterable[str] = ENGINES, faults: Iterable[str] = FAULTS
) -> dict[str, Version]:
    """Return every version that a decision on these tasks, engines and faults depends on."""
    return episode_versions(tasks, engines, faults) | {GATE: checks.VERSION, PROVISIONAL: growth.VERSION}


def upgrades(before: VersionNumbers, after: VersionNumbers) -> list[Upgrade]:
    """Compare the parts that both sides use."""
    shared = sorted(before.keys() & after.keys())
    return [Upgrade(part, before[part], after[part]) for part in shared if before[part] != after[part]]


def upgrades_since(recorded: VersionNumbers) -> list[Upgrade]:
    """Compare the versions on record with those of the installed release."""
    return upgrades(recorded, {part: version.number for part, version in declared_versions().items()})


def check_upgrades(shipped: Iterable[VersionNumbers], now: VersionNumbers) -> Iterator[Check]:
    """`shipped` has the oldest first, so that a part which changed twice is told of in full."""
    changed: dict[str, Upgrade] = {}
    for before in shipped:
        for upgrade in upgrades(before, now):
            changed.setdefault(upgrade.part, upgrade)
    for part, upgrade in changed.items():
        numbers = {"before": float(upgrade.before), "after": float(upgrade.after)}
        yield Check(name=f"upgrade/{part}", status="warn", reason=f"Since the last `ship`, {upgrade}", numbers=numbers)
