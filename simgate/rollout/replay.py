"""Find a stored episode, so as to run it again with its faults as they were or changed."""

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
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_parameters import find_fault, parse_fault_parameter, with_fault_parameters
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.values import Choice
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder

KEY_PATTERN = re.compile(r"[0-9a-f]{6,32}")
"""Matches an episode's key, or enough of its beginning to look it up."""


@dataclass(frozen=True)
class StoredEpisode:
    """A row of the episodes table, with its draw and its outcome as objects."""

    key: str
    task: str
    scenario: str
    checkpoint: str
    checkpoint_sha256: str
    draw: Draw
    outcome: Outcome | None
    """None if the episode ended in an error."""

    def trajectory(self, workspace: WorkspaceFolder) -> TracedOutcome | None:
        """Return the outcome with the trace of the episode as it ran, or None if that was not retained."""
        if self.outcome is None:
            return None
        trace = TrajectoryStore(workspace.trajectories).get(self.key, self.outcome.final_state)
        if not trace:
            return None
        return TracedOutcome(**vars(self.outcome), trace=trace)


def find_stored_episode(
    workspace: WorkspaceFolder, key: str, search_decisions: Callable[[str], pl.DataFrame]
) -> StoredEpisode:
    """Return the one episode whose key begins with `key`.

    It is looked for among the episodes of the last `rollout` and the last `run`, and then in the table that
    `search_decisions` returns for the key.
    """
    latest_paths = [path for path in (workspace.last_rollout, workspace.results.episodes) if path.is_file()]
    episodes = EPISODES.read(*latest_paths)
    if not episodes["key"].str.starts_with(key).any():
        episodes = search_decisions(key)

    matches = episodes.filter(pl.col("key").str.starts_with(key)).unique("key", keep="first")
    if len(matches) > 1:
        raise InputError(f"'{key}' fits {len(matches):,} episodes. Give more of the key.")
    if matches.is_empty():
        raise InputError(f"No decision, nor the last rollout, has an episode '{key}'. Name it as SCENARIO:INDEX.")
    if matches["faults"][0] is None:
        raise InputError(f"The episode {key} was imported, so it cannot be replayed.")
    return episode_from_row(matches.row(0, named=True))


def episode_from_row(row: Mapping[str, Any]) -> StoredEpisode:
    """Read a row of the episodes table."""
    faults = tuple(FaultDraw.from_stored(fault) for fault in json.loads(row["faults"]))
    _, _, variant = row["use"].partition("/")
    return StoredEpisode(
        key=row["key"],
        task=row["task"],
        scenario=row["scenario"],
        checkpoint=row["checkpoint"],
        checkpoint_sha256=row["checkpoint_sha256"],
        draw=Draw(row["seed"], faults, row["time_limit_s"], variant=variant),
        outcome=Outcome.from_stored(row) if row["final_state"] else None,
    )


def fault_specs_of(episode_draw: Draw) -> list[FaultSpec]:
    """Return the draw's faults as a scenario would give them, with each value fixed at what was drawn."""
    specs = []
    for fault in episode_draw.faults:
        values = {name: Choice((value,)) for name, value in fault.values.items()}
        options = (fault.option,) if fault.option else ()
        specs.append(FaultSpec(fault.name, fault.target, values, fault.after, options, fault.nth))
    return specs


def with_changed_faults(
    original: Draw, assignments: Sequence[str], switched_off: Sequence[str], task: TaskSpec
) -> Draw:
    """Return the draw with some faults switched off and some values set, as `--off` and `--set` spell them.

    The seed stays, and with it the start state and every other fault's noise.
    """
    specs = fault_specs_of(original)
    for text in switched_off:
        specs = [] if text == "all" else _without_fault(specs, text, task)
    parameters = [parse_fault_parameter(text, specs, task) for text in assignments]
    new_specs = with_fault_parameters(specs, parameters, task)
    for spec in new_specs:
        for name, value in spec.values.items():
            if not isinstance(value, Choice):
                raise InputError(f"--set: {name} takes a number.")
    return replace(original, faults=draw_episode(new_specs, original.seed).faults)


def _without_fault(specs: list[FaultSpec], text: str, task: TaskSpec) -> list[FaultSpec]:
    removed = find_fault(text, specs, task)
    remaining = [spec for spec in specs if (spec.name, spec.target, spec.nth) != removed]
    if len(remaining) == len(specs):
        choices = ", ".join(f"{spec.name}@{spec.label}" for spec in specs) or "none"
        raise InputError(f"--off {text}: the episode has no such fault. It has: {choices}.")
    return remaining
