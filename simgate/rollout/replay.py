"""Find an episode, and run it again with its faults as they were or changed."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.traces import TracedOutcome
from simgate.rollout.table import EPISODES
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.draws import draw
from simgate.scenarios.fault_parameters import find_fault, parse_dial, with_dials
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.values import Choice
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder

KEY = re.compile(r"[0-9a-f]{6,32}")


@dataclass(frozen=True)
class StoredEpisode:
    key: str
    task: str
    scenario: str
    checkpoint: str
    checkpoint_sha256: str
    draw: Draw
    outcome: Outcome | None

    def trajectory(self, workspace: WorkspaceFolder) -> TracedOutcome | None:
        """As it ran, where that was kept."""
        trace = self.outcome and TrajectoryStore(workspace.trajectories).get(self.key, self.outcome.final_state)
        return TracedOutcome(**vars(self.outcome), trace=trace) if trace else None


def find_recorded(workspace: WorkspaceFolder, key: str, earlier: Callable[[str], pl.DataFrame]) -> StoredEpisode:
    """Among the episodes of the last `run` and the last `rollout`, or else those that `earlier` finds."""
    tables = EPISODES.read(*(path for path in (workspace.last_rollout, workspace.results.episodes) if path.is_file()))
    tables = tables if tables["key"].str.starts_with(key).any() else earlier(key)
    found = tables.filter(pl.col("key").str.starts_with(key)).unique("key", keep="first")
    if len(found) > 1:
        raise InputError(f"'{key}' fits {len(found):,} episodes. Give more of the key.")
    if found.is_empty():
        raise InputError(f"No decision, nor the last rollout, has an episode '{key}'. Name it as SCENARIO:INDEX.")
    if found["faults"][0] is None:
        raise InputError(f"The episode {key} was imported, so it cannot be replayed.")
    return recorded(found.row(0, named=True))


def recorded(row: Mapping[str, Any]) -> StoredEpisode:
    faults = tuple(FaultDraw.from_stored(fault) for fault in json.loads(row["faults"]))
    names = {name: row[name] for name in ("key", "task", "scenario", "checkpoint", "checkpoint_sha256")}
    drawn = Draw(row["seed"], faults, row["time_limit_s"], variant=row["use"].partition("/")[2])
    outcome = Outcome.from_stored(row) if row["final_state"] else None
    return StoredEpisode(**names, draw=drawn, outcome=outcome)


def specs_of(drawn: Draw) -> list[FaultSpec]:
    return [
        FaultSpec(
            fault.name,
            fault.target,
            {key: Choice((value,)) for key, value in fault.values.items()},
            fault.after,
            (fault.option,) if fault.option else (),
            fault.nth,
        )
        for fault in drawn.faults
    ]


def changed(drawn: Draw, dials: Sequence[str], off: Sequence[str], task: TaskSpec) -> Draw:
    """The seed stays, and with it the start and every other fault's noise."""
    present = specs_of(drawn)
    for text in off:
        if text == "all":
            present = []
            continue
        gone = find_fault(text, present, task)
        if gone not in [(spec.name, spec.target, spec.nth) for spec in present]:
            has = ", ".join(f"{spec.name}@{spec.label}" for spec in present) or "none"
            raise InputError(f"--off {text}: the episode has no such fault. It has: {has}.")
        present = [spec for spec in present if (spec.name, spec.target, spec.nth) != gone]
    specs = with_dials(present, [parse_dial(text, present, task) for text in dials], task)
    if unmeasured := [key for spec in specs for key, value in spec.values.items() if not isinstance(value, Choice)]:
        raise InputError(f"--set: {unmeasured[0]} takes a number.")
    return replace(drawn, faults=draw(specs, drawn.seed).faults)
