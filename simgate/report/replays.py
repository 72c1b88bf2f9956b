"""Pick the candidate's worst failures, and run each again to make a video of it for the report."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from simgate.errors import SimgateError, describe_error
from simgate.gate.rates import with_violations
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED
from simgate.rollout.loop.traces import EVENT_COUNTS, TracedOutcome
from simgate.rollout.replay import episode_from_row, fault_specs_of
from simgate.rollout.runtime import Runtime
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.system.text import count
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import Record, RecordPart

# The videos are small, since each decision's report goes into git.
_VIDEO_SIZE = (384, 288)
_VIDEO_RATE_HZ = 10
_OBSERVATIONS_PLOTTED = 3

# How a violation is put into words, by its column in the table of episodes.
_COUNTED_VIOLATIONS = {
    "drops": ("drop", "drops"),
    "contacts": ("unwanted contact", "unwanted contacts"),
    "keep_out_entries": ("entry into a keep-out zone", "entries into a keep-out zone"),
    "task_violations": ("breach of the task's rule", "breaches of the task's rule"),
}
_MEASURED_VIOLATIONS = {
    "peak_force_n": "a peak force of {value:.4g} N (limit {limit:g} N)",
    "person_force_n": "a force of {value:.4g} N on a person (limit {limit:g} N)",
    "speed_near_person_m_s": "a speed of {value:.4g} m/s near a person (limit {limit:g} m/s)",
}

_EpisodeRow = Mapping[str, Any]


class Footage(Record):
    """What the report shows of one episode. The video and the picture are data URIs, and either may be empty."""

    video: str = ""
    picture: str = ""
    """A still from the video or, if there is no video, plots of the signals."""
    remark: str = ""


class Replay(RecordPart):
    """One of the worst failures."""

    key: str
    """The start of the episode's key, which `simgate replay` accepts."""
    scenario: str
    what: str
    """A sentence on what happened."""
    faults: str
    footage: Footage


class Replays(Record):
    """The worst failures of a run, as they are stored in replays.json. The worst comes first."""

    replays: tuple[Replay, ...] = ()


def replay_worst_failures(
    workspace: WorkspaceFolder, lineups: Lineups, suite: Suite, episodes: pl.DataFrame, runtimes: Mapping[str, Runtime]
) -> Replays:
    """Return the candidate's worst failures, each with its footage. Imported episodes cannot be replayed."""
    settings = workspace.settings
    candidate = lineups.candidate
    tasks = [task for task, runtime in runtimes.items() if runtime.engine != IMPORTED]
    candidate_episodes = episodes.filter(pl.col("task").is_in(tasks), use="gate", checkpoint_sha256=candidate.sha256)
    unrepeatable = [task for task in tasks if runtimes[task].repeats_with(candidate.for_task(task)) != "exact"]
    lost_keys = _keys_without_trajectory(workspace, candidate_episodes.filter(pl.col("task").is_in(unrepeatable)))
    rows = worst_failures(candidate_episodes, suite, settings.gate, settings.report.replays, lost_keys).to_dicts()

    footage_by_key: dict[str, Footage] = {}
    for task in tasks:
        task_rows: list[_EpisodeRow] = [row for row in rows if row["task"] == task]
        footage_by_key.update(_footage_of(workspace, candidate.for_task(task), runtimes[task], task_rows))

    replays = [
        Replay(
            key=row["key"][:12],
            scenario=row["scenario"],
            what=_describe_outcome(row, settings.gate),
            faults="; ".join(map(str, fault_specs_of(episode_from_row(row).draw))),
            footage=footage_by_key[row["key"]],
        )
        for row in rows
    ]
    return Replays(replays=tuple(replays))


def _keys_without_trajectory(workspace: WorkspaceFolder, episodes: pl.DataFrame) -> list[str]:
    store = TrajectoryStore(workspace.trajectories)
    finished = episodes.select("key", "final_state").drop_nulls()
    return [key for key, final_state in finished.iter_rows() if not store.path(key, final_state).is_file()]


def worst_failures(
    episodes: pl.DataFrame, suite: Suite, settings: GateSettings, limit: int, lost_keys: Sequence[str] = ()
) -> pl.DataFrame:
    """Return at most `limit` episodes that failed or had a violation, the worst first, and no two of one scenario.

    Harm to a person comes first. Then come the scenarios with thresholds, which can cause a `hold`, by how often they
    go wrong. `lost_keys` are the episodes that cannot be shown as they ran, which yield to like ones that can.
    """
    with_thresholds = [entry.scenario.id for entry in suite.entries if entry.role == "thresholds"]
    finished = with_violations(episodes, settings).drop_nulls("success")
    ranked = finished.with_columns(
        harmed_person=pl.col("person_force_n").fill_null(0) > settings.person_force_limit_n,
        has_thresholds=pl.col("scenario").is_in(with_thresholds),
        violation_rate=pl.mean("violation").over("scenario"),
        failure_rate=(~pl.col("success")).mean().over("scenario"),
        can_be_shown=~pl.col("key").is_in(lost_keys),
    )
    order = (
        "harmed_person",
        "has_thresholds",
        "violation_rate",
        "failure_rate",
        "violation",
        "can_be_shown",
        "peak_force_n",
        "key",
    )
    failures = ranked.filter(pl.col("violation") | ~pl.col("success")).sort(order, descending=True, nulls_last=True)
    return failures.unique("scenario", keep="first", maintain_order=True).head(limit)


def _describe_outcome(row: _EpisodeRow, settings: GateSettings) -> str:
    duration = f"{row['duration_s']:g} s"
    if row["crash"]:
        crash = row["crash"].rstrip(".")
        return f"After {duration}, {crash}."

    violations = []
    for column, limit in settings.violation_limits.items():
        if (row[column] or 0) > limit:
            violations.append(_describe_violation(column, row[column], limit))
    listed = " and ".join(violations) or "no violation"
    if row["success"]:
        return f"Succeeded in {duration}, with {listed}."
    return f"Failed after {duration}, with {listed}."


def _describe_violation(column: str, value: float, limit: float) -> str:
    if column in _COUNTED_VIOLATIONS:
        singular, plural = _COUNTED_VIOLATIONS[column]
        return count(int(value), singular, plural)
    wording = _MEASURED_VIOLATIONS.get(column, "{column} {value:.4g} (limit {limit:g})")
    return wording.format(column=column, value=value, limit=limit)


def _footage_of(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime, rows: list[_EpisodeRow]
) -> dict[str, Footage]:
    """Return each episode's footage by its key: from the cache, else from its saved trajectory, else from a rerun.

    The videos of reruns are cached, since most nights have the same worst failures.
    """
    footage_by_key = {}
    for row in rows:
        with suppress(SimgateError):
            footage_by_key[row["key"]] = Footage.read(_cache_path(workspace, row))

    if runtime.repeats_with(checkpoint) != "exact":  # A rerun may then end otherwise.
        for row in rows:
            if row["key"] in footage_by_key:
                continue
            trajectory = episode_from_row(row).trajectory(workspace)
            if trajectory:
                footage_by_key[row["key"]] = _draw_footage(workspace, checkpoint, row, trajectory)

    missing = [row for row in rows if row["key"] not in footage_by_key]
    if not missing:
        return footage_by_key
    episodes = [Episode(checkpoint, episode_from_row(row).draw) for row in missing]
    for index, result in dispatch_episodes(episodes, runtime, workspace.settings.rollout, workspace, "all"):
        row = missing[index]
        if isinstance(result, TracedOutcome):
            footage = _draw_footage(workspace, checkpoint, row, result)
        else:
            footage = Footage(remark="Its replay ended in an error.")
        footage_by_key[row["key"]] = footage
        if footage.video:
            footage.write(_cache_path(workspace, row))
    return footage_by_key


def _cache_path(workspace: WorkspaceFolder, row: _EpisodeRow) -> Path:
    name = hash_value([row["key"], row["final_state"]])[:24]
    return workspace.state / "replays" / "report" / f"{name}.json"


def _draw_footage(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, row: _EpisodeRow, outcome: TracedOutcome
) -> Footage:
    """Make a video of the episode, with a still from just after its first event. If that fails, plot its signals."""
    task = tasks_of(workspace)[checkpoint.task]
    remark = ""
    if outcome.final_state != row["final_state"]:
        remark = "It repeats only statistically, and this replay ended otherwise."

    try:
        from simgate.report import film

        draw = episode_from_row(row).draw
        video = film.make_video(
            workspace, task, draw, outcome.trace, caption="", size=_VIDEO_SIZE, frame_rate_hz=_VIDEO_RATE_HZ
        )
        still_time_s = (_first_event_tick(outcome) + 1) * task.spec.period_s
        picture = film.still_frame(video, still_time_s)
        return Footage(video=_data_uri("video/mp4", video), picture=_data_uri("image/jpeg", picture), remark=remark)
    except Exception as error:  # A picture that fails must never cost a verdict.
        remark = f"{remark} There is no video. {describe_error(error)}".strip()

    from simgate.report.replay_plot import draw_trace

    observations = [name for name in checkpoint.manifest.observation_names if name in task.spec.observations]
    plots = draw_trace("", outcome.trace, observations[:_OBSERVATIONS_PLOTTED], task.spec)
    return Footage(picture=_data_uri("image/png", plots), remark=remark)


def _first_event_tick(outcome: TracedOutcome) -> int:
    """Return the tick of the first event, such as a contact, or the end of the episode if it had none."""
    event_counts = outcome.trace[EVENT_COUNTS]
    ticks = np.flatnonzero(event_counts.any(axis=1))
    return int(ticks[0]) if len(ticks) else len(event_counts)


def _data_uri(media_type: str, data: bytes) -> str:
    encoded = base64.b64encode(data).decode()
    return f"data:{media_type};base64,{encoded}"
