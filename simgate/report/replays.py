"""The worst failures of a run, each run again to be watched."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from simgate.errors import SimgateError, describe
from simgate.gate.rates import with_violations
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED
from simgate.rollout.loop.traces import EVENT_COUNTS, TracedOutcome
from simgate.rollout.replay import recorded, specs_of
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import Record, RecordPart

_SIZE, _HZ = (384, 288), 10
"""Small, since each decision's report goes into git."""


class Footage(Record):
    """Each is a data URI."""

    video: str = ""
    picture: str = ""
    """A still from the video, or else the plots."""
    remark: str = ""


class Replay(RecordPart):
    key: str
    scenario: str
    what: str
    faults: str
    footage: Footage


class Replays(Record):
    replays: tuple[Replay, ...] = ()


def worst_failures(episodes: pl.DataFrame, suite: Suite, settings: GateSettings, most: int) -> pl.DataFrame:
    """One of each scenario. Harm to a person comes first, then those that can hold, by how often they go wrong."""
    judged = [entry.scenario.id for entry in suite.entries if entry.role == "thresholds"]
    table = (
        with_violations(episodes, settings)
        .drop_nulls("success")
        .with_columns(
            on_person=pl.col("person_force_n").fill_null(0) > settings.person_force_limit_n,
            judged=pl.col("scenario").is_in(judged),
            violations=pl.mean("violation").over("scenario"),
            failures=(~pl.col("success")).mean().over("scenario"),
        )
    )
    order = ("on_person", "judged", "violations", "failures", "violation", "peak_force_n", "key")
    wrong = table.filter(pl.col("violation") | ~pl.col("success")).sort(order, descending=True, nulls_last=True)
    return wrong.unique("scenario", keep="first", maintain_order=True).head(most)


def replays_of(
    workspace: WorkspaceFolder, lineups: Lineups, suite: Suite, episodes: pl.DataFrame, runtimes: Mapping[str, Runtime]
) -> Replays:
    settings, candidate = workspace.settings, lineups.candidate
    run = [task for task, runtime in runtimes.items() if runtime.engine != IMPORTED]
    own = episodes.filter(pl.col("task").is_in(run), use="gate", checkpoint_sha256=candidate.sha256)
    rows = list(worst_failures(own, suite, settings.gate, settings.report.replays).iter_rows(named=True))
    footage = {
        key: one
        for task in run
        for key, one in _footage(
            workspace, candidate.on(task), runtimes[task], [r for r in rows if r["task"] == task]
        ).items()
    }
    return Replays(
        replays=tuple(
            Replay(
                key=row["key"][:12],
                scenario=row["scenario"],
                what=_what(row, settings.gate),
                faults="; ".join(map(str, specs_of(recorded(row).draw))),
                footage=footage[row["key"]],
            )
            for row in rows
        )
    )


def _what(row: Mapping[str, Any], settings: GateSettings) -> str:
    beyond = [f"{name} {row[name]:.4g}" for name, most in settings.violation_limits.items() if (row[name] or 0) > most]
    if row["crash"]:
        return f"After {row['duration_s']:g} s, {row['crash'].rstrip('.')}."
    did = f"It {'succeeded' if row['success'] else 'failed'} after {row['duration_s']:g} s"
    return f"{did}, with {', '.join(beyond) or 'no violation'}."


def _footage(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime, rows: list[dict[str, Any]]
) -> dict[str, Footage]:
    """By key. Videos are kept, since most nights have the same worst failures."""

    def kept(row: Mapping[str, Any]) -> Path:
        return workspace.state / "replays" / "report" / f"{hash_value([row['key'], row['final_state']])[:24]}.json"

    found = {}
    for row in rows:
        with suppress(SimgateError):
            found[row["key"]] = Footage.read(kept(row))
    for row in rows if runtime.repeats_with(checkpoint) != "exact" else ():
        if row["key"] not in found and (as_it_ran := recorded(row).trajectory(workspace)):
            found[row["key"]] = _drawn(workspace, checkpoint, row, as_it_ran)
    missing = [row for row in rows if row["key"] not in found]
    wanted = [Episode(checkpoint, recorded(row).draw) for row in missing]
    for index, result in (
        dispatch_episodes(wanted, runtime, workspace.settings.rollout, workspace, "all") if wanted else ()
    ):
        row = missing[index]
        one = (
            _drawn(workspace, checkpoint, row, result)
            if isinstance(result, TracedOutcome)
            else Footage(remark="Its replay ended in an error.")
        )
        found[row["key"]] = one
        if one.video:
            one.write(kept(row))
    return found


def _drawn(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, row: Mapping[str, Any], result: TracedOutcome
) -> Footage:
    task, same = tasks_of(workspace)[checkpoint.task], result.final_state == row["final_state"]
    remark = "" if same else "It repeats only statistically, and this replay ended otherwise."
    try:
        from simgate.report import film

        video = film.film(workspace, task, recorded(row).draw, result.trace, "", _SIZE, _HZ)
        events = result.trace[EVENT_COUNTS]
        tick = next(iter(np.flatnonzero(events.any(axis=1))), len(events))
        picture = film.still(video, (tick + 1) * task.spec.period_s)
        return Footage(video=_uri("video/mp4", video), picture=_uri("image/jpeg", picture), remark=remark)
    except Exception as error:  # A picture that fails must never cost a verdict.
        remark = f"{remark} There is no video. {describe(error)}".strip()
    from simgate.report.replay_plot import draw_trace

    shown = [name for name in checkpoint.manifest.takes if name in task.spec.observations]
    return Footage(picture=_uri("image/png", draw_trace("", result.trace, shown[:3], task.spec)), remark=remark)


def _uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
