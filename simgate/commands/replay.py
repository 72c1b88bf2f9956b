"""`simgate replay`: run one episode again, and write a video and plots."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.system.text import printable, slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.faults.base import Draw
    from simgate.policies.checkpoints import Checkpoint
    from simgate.rollout.loop.traces import TracedOutcome
    from simgate.rollout.replay import StoredEpisode
    from simgate.rollout.runtime import Runtime

_MAX_INDEX_DIGITS = 9


def replay(
    workspace: WorkspaceFolder,
    episode: str,
    *,
    checkpoint: str | None = None,
    assignments: list[str] | None = None,
    off: list[str] | None = None,
    out: Path | None = None,
    again: bool = False,
    engine: str | None = None,
) -> CommandOutput:
    """Run one episode again, and write a video and plots.

    Args:
        episode: The episode's key, as the report and `rollout` show it, or `SCENARIO:INDEX`.
        checkpoint: The checkpoint to run. Default: the one that ran the key's episode, or the candidate.
        assignments: Faults to add or change, each as `FAULT.QUANTITY=VALUE`.
        off: The faults to switch off, or `["all"]`.
        out: The folder for the video and plots. Default: one in .simgate/replays.
        again: Run the episode even if its trajectory is stored. Otherwise that is used where it may not repeat exactly.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
    """
    from simgate.report.replay_plot import draw_trace
    from simgate.rollout.replay import with_changed_faults
    from simgate.rollout.runtime import find_runtime
    from simgate.rollout.table import unmeasured_columns
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.storage import write_atomic

    if out and out.exists() and not out.is_dir():
        raise InputError(f"--out: {out} is a file. Name a folder.")
    limits = workspace.settings.gate.violation_limits
    policy, original = _find_episode(workspace, episode, checkpoint)
    task = tasks_of(workspace)[policy.task]
    runtime = find_runtime(workspace, policy.task, engine)
    policy.check_fits(workspace)
    draw = original.draw
    if assignments or off:
        draw = with_changed_faults(draw, assignments or [], off or [], task.spec)

    # Only an unchanged episode can be compared with its record, or replaced by it.
    recorded_state = None
    if original.outcome and draw == original.draw and policy.sha256 == original.checkpoint_sha256:
        recorded_state = original.outcome.final_state
    stored_outcome = None
    if recorded_state and not again and runtime.repeats_with(policy) != "exact":
        stored_outcome = original.trajectory(workspace)
    outcome = stored_outcome or _run_episode(workspace, policy, draw, runtime)
    as_recorded = outcome.final_state == recorded_state if recorded_state else None

    measurements = outcome.stored()
    violations = {name: measurements[name] for name, limit in limits.items() if measurements[name] > limit}
    summary = _summary(policy, original.scenario, draw, outcome, violations)
    lines = [summary]
    for time_s, text in outcome.instructions:
        lines.append(f"Instruction from {time_s:g} s: {text!r}" if time_s else f"Instruction: {text!r}")
    if outcome.seen_modes:
        lines.append(f"Failure modes: {', '.join(outcome.seen_modes)}.")
    if outcome.metrics:
        lines.append(f"Metrics: {_format_values(outcome.metrics)}.")
    if stored_outcome:
        lines.append("This is the stored trajectory, since the episode may not repeat exactly. --again runs it anew.")
    elif as_recorded:
        lines.append("It ended exactly as recorded.")
    elif as_recorded is not None:
        lines.append(
            "It did not end as recorded: the engine repeats only statistically, "
            "or the engine, simgate or the setting `cell` has changed."
        )

    folder = out or _default_folder(workspace, policy, original.scenario, draw)
    plots = folder / "plots.png"
    observations = [name for name in policy.manifest.observation_names if name in task.spec.observations]
    write_atomic(plots, draw_trace(summary, outcome.trace, observations, task.spec))
    video = folder / "video.mp4"
    try:
        from simgate.report import film

        caption = f"{policy.name} in {original.scenario}"
        write_atomic(video, film.make_video(workspace, task, draw, outcome.trace, caption))
        has_video = True
    except InputError as error:
        video.unlink(missing_ok=True)
        lines.append(f"There is no video. {error}")
        has_video = False
    lines.append(f"Plots: {plots}")
    if has_video:
        lines.append(f"Video: {video}")

    document = {
        **measurements,
        **{name: measurements[name] or None for name in unmeasured_columns(task.spec.monitors)},
        "metrics": outcome.metrics,
        "checkpoint": policy.name,
        "scenario": original.scenario,
        "seed": draw.seed,
        "faults": [fault.stored() for fault in draw.faults],
        "violations": violations,
        "as_recorded": as_recorded,
        "kept": bool(stored_outcome),
        "plots": str(plots),
        "video": str(video) if has_video else None,
    }
    return CommandOutput(document, map(printable, lines))


def _find_episode(
    workspace: WorkspaceFolder, episode: str, checkpoint_name: str | None
) -> "tuple[Checkpoint, StoredEpisode]":
    """Return the checkpoint to run, and the episode that a key or `SCENARIO:INDEX` names."""
    from simgate.evidence.audit.stored_tables import find_stored_episodes
    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints
    from simgate.rollout.replay import KEY_PATTERN, find_stored_episode

    checkpoints = read_checkpoints(workspace)
    if not KEY_PATTERN.fullmatch(episode):
        return _episode_by_index(workspace, episode, checkpoint_name, checkpoints)

    recorded = find_stored_episode(workspace, episode, lambda key: find_stored_episodes(workspace, key))
    if checkpoint_name:
        return find_checkpoint(checkpoint_name, checkpoints).for_task(recorded.task), recorded
    for checkpoint in checkpoints:
        if checkpoint.sha256 == recorded.checkpoint_sha256:
            return checkpoint.for_task(recorded.task), recorded
    raise InputError(f"No checkpoint now has the content that {recorded.checkpoint} had. Name one with --checkpoint.")


def _episode_by_index(
    workspace: WorkspaceFolder, episode: str, checkpoint_name: str | None, checkpoints: "list[Checkpoint]"
) -> "tuple[Checkpoint, StoredEpisode]":
    """Draw the episode `SCENARIO:INDEX` as the gate would. It has no key and no recorded outcome."""
    from simgate.evidence.current import current_suite, find_entry
    from simgate.evidence.lineup import choose_candidate
    from simgate.rollout.replay import StoredEpisode
    from simgate.scenarios.draws import draw_episode, episode_seed

    scenario_name, _, index = episode.rpartition(":")
    is_index = index.isascii() and index.isdecimal() and len(index) <= _MAX_INDEX_DIGITS
    if not scenario_name or not is_index:
        raise InputError(f"Found '{episode}'. Name an episode by six or more digits of its key, or as in nominal:0.")
    checkpoint = choose_candidate(workspace, checkpoint_name, checkpoints)
    suite = current_suite(workspace, checkpoint.tasks, with_search_proposals=True)
    entry = find_entry(suite, checkpoint.tasks, scenario_name)
    scenario = entry.scenario
    seed = episode_seed(scenario, checkpoint.sha256, int(index))
    unrecorded = StoredEpisode(
        key="",
        task=scenario.task,
        scenario=scenario_name,
        checkpoint=checkpoint.name,
        checkpoint_sha256=checkpoint.sha256,
        draw=draw_episode(scenario.fault_specs, seed, scenario.time_limit_s),
        outcome=None,
    )
    return checkpoint.for_task(scenario.task), unrecorded


def _run_episode(
    workspace: WorkspaceFolder, checkpoint: "Checkpoint", draw: "Draw", runtime: "Runtime"
) -> "TracedOutcome":
    """Run the episode, recording all that happens at each tick."""
    from simgate.rollout.dispatch import dispatch_episodes
    from simgate.rollout.episode import Episode
    from simgate.rollout.loop.monitors import EpisodeError
    from simgate.rollout.loop.traces import TracedOutcome

    settings = workspace.settings.rollout
    [(_, result)] = dispatch_episodes([Episode(checkpoint, draw)], runtime, settings, workspace, "all")
    if isinstance(result, EpisodeError):
        raise SimgateError(f"The episode ended in an error: {result.error}")
    assert isinstance(result, TracedOutcome)
    return result


def _summary(
    checkpoint: "Checkpoint", scenario: str, draw: "Draw", outcome: "TracedOutcome", violations: Mapping[str, float]
) -> str:
    from simgate.rollout.replay import fault_specs_of

    result = "succeeded" if outcome.success else "failed"
    faults = "; ".join(map(str, fault_specs_of(draw))) or "no fault"
    violated = _format_values(violations) or "none"
    return (
        f"{checkpoint.name} {result} after {outcome.duration_s:g} s in {scenario}, with {faults}. "
        f"Violations: {violated}."
    )


def _format_values(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in values.items())


def _default_folder(workspace: WorkspaceFolder, checkpoint: "Checkpoint", scenario: str, draw: "Draw") -> Path:
    """Return a folder that is named after the episode, so that a replay with other faults does not overwrite it."""
    from simgate.system.hashing import hash_value

    episode_hash = hash_value([checkpoint.sha256, draw.seed, draw.faults_json, draw.time_limit_s, draw.variant])
    return workspace.state / "replays" / f"{slug(scenario)}-{episode_hash[:8]}"
