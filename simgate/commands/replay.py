"""What `simgate replay` does."""

from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.system.text import printable, slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.rollout.replay import StoredEpisode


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
    """Run one episode again, into a video and plots."""
    from simgate.report.replay_plot import draw_trace
    from simgate.rollout.dispatch import dispatch_episodes
    from simgate.rollout.episode import Episode
    from simgate.rollout.loop.monitors import EpisodeError
    from simgate.rollout.loop.traces import TracedOutcome
    from simgate.rollout.replay import changed, specs_of
    from simgate.rollout.runtime import find_runtime
    from simgate.rollout.table import unmeasured_by
    from simgate.system.hashing import hash_value
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.storage import write_atomic

    if out and out.exists() and not out.is_dir():
        raise InputError(f"--out: {out} is a file. Name a folder.")
    settings, (chosen, was) = workspace.settings, _find(workspace, episode, checkpoint)
    task, runtime = tasks_of(workspace)[chosen.task], find_runtime(workspace, chosen.task, engine)
    chosen.check_fits(workspace)
    drawn = changed(was.draw, assignments or [], off or [], task.spec) if assignments or off else was.draw
    ended = was.outcome.final_state if was.outcome and drawn == was.draw else None
    ended = ended if chosen.sha256 == was.checkpoint_sha256 else None
    kept = was.trajectory(workspace) if ended and not again and runtime.repeats_with(chosen) != "exact" else None
    [(_, result)] = (
        [(0, kept)]
        if kept
        else dispatch_episodes([Episode(chosen, drawn)], runtime, settings.rollout, workspace, "all")
    )
    if isinstance(result, EpisodeError):
        raise SimgateError(f"The episode ended in an error: {result.error}")
    assert isinstance(result, TracedOutcome)
    figures = result.stored()
    violations = {name: figures[name] for name, most in settings.gate.violation_limits.items() if figures[name] > most}
    faults, did = "; ".join(map(str, specs_of(drawn))) or "no fault", "succeeded" if result.success else "failed"
    listed = ", ".join(f"{name} {value:.3g}" for name, value in violations.items()) or "none"
    summary = (
        f"{chosen.name} {did} after {result.duration_s:g} s in {was.scenario}, with {faults}. Violations: {listed}."
    )
    lines = [summary]
    if result.metrics:
        lines.append(f"Metrics: {', '.join(f'{name} {value:.3g}' for name, value in result.metrics.items())}.")
    if kept:
        lines.append("This is its trajectory as it was kept, since it may not repeat. --again runs it anew.")
    if (same := result.final_state == ended if ended else None) is not None and not kept:
        why = "the engine repeats only statistically, or it, simgate or `cell` has changed"
        lines.append("It ended exactly as recorded." if same else f"It did not end as recorded: {why}.")
    mark = hash_value([chosen.sha256, drawn.seed, drawn.faults_json, drawn.time_limit_s, drawn.variant])
    folder = out or workspace.state / "replays" / f"{slug(was.scenario)}-{mark[:8]}"
    shown = [name for name in chosen.manifest.takes if name in task.spec.observations]
    write_atomic(folder / "plots.png", draw_trace(summary, result.trace, shown, task.spec))
    video: Path | None = folder / "video.mp4"
    try:
        from simgate.report import film

        caption = f"{chosen.name} in {was.scenario}"
        write_atomic(folder / "video.mp4", film.film(workspace, task, drawn, result.trace, caption))
    except InputError as error:
        (folder / "video.mp4").unlink(missing_ok=True)
        video, lines = None, [*lines, f"There is no video. {error}"]
    document = {
        **figures,
        **{name: figures[name] or None for name in unmeasured_by(task.spec.monitors)},
        "metrics": result.metrics,
        "checkpoint": chosen.name,
        "scenario": was.scenario,
        "seed": drawn.seed,
        "faults": [fault.stored() for fault in drawn.faults],
        "violations": violations,
        "as_recorded": same,
        "kept": bool(kept),
        "plots": str(folder / "plots.png"),
        "video": video and str(video),
    }
    return CommandOutput(
        document, map(printable, [*lines, f"Plots: {document['plots']}", *([f"Video: {video}"] * bool(video))])
    )


def _find(workspace: WorkspaceFolder, episode: str, name: str | None) -> "tuple[Checkpoint, StoredEpisode]":
    from simgate.evidence.audit.searching import kept_episodes
    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.standing import current_suite, find_entries
    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints
    from simgate.rollout.replay import KEY, StoredEpisode, find_recorded
    from simgate.scenarios.draws import draw, episode_seed

    checkpoints = read_checkpoints(workspace)
    if KEY.fullmatch(episode):
        was = find_recorded(workspace, episode, lambda key: kept_episodes(workspace, key))
        if name:
            return find_checkpoint(name, checkpoints).on(was.task), was
        for checkpoint in checkpoints:
            if checkpoint.sha256 == was.checkpoint_sha256:
                return checkpoint.on(was.task), was
        raise InputError(f"No checkpoint now has the content that {was.checkpoint} had. Name one with --checkpoint.")
    scenario, _, index = episode.rpartition(":")
    if not scenario or not (index.isascii() and index.isdecimal() and len(index) < 10):
        raise InputError(f"Found '{episode}'. Name an episode by six or more digits of its key, or as in nominal:0.")
    chosen = choose_candidate(workspace, name, checkpoints)
    [entry] = find_entries(current_suite(workspace, chosen.tasks), chosen.tasks, [scenario])
    found = entry.scenario
    drawn = draw(found.fault_specs, episode_seed(found, chosen.sha256, int(index)), found.time_limit_s)
    return chosen.on(found.task), StoredEpisode("", found.task, scenario, chosen.name, chosen.sha256, drawn, None)
