"""`simgate risk`: estimate the probability of a rare failure."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from simgate.commands.layout import labelled
from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, suggest
from simgate.system.terminal import episode_bar
from simgate.system.text import count, percent, printable, probability_text
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.risks import RiskEstimate, RiskQuestion, StoredEstimate
    from simgate.scenarios.suite import SuiteEntry
    from simgate.search.rare.episodes import RiskRunner
    from simgate.tasks.spec import TaskSpec

DEFAULT_EPISODES = 2000
MAX_EPISODES = 1_000_000
_LABEL_WIDTH = 19
_SHORT_KEY_LENGTH = 12


def risk(
    workspace: WorkspaceFolder,
    scenario: str,
    *,
    checkpoint: str | None = None,
    metric: str | None = None,
    episodes: Annotated[int, Range(1, MAX_EPISODES)] = DEFAULT_EPISODES,
    violations: bool = False,
    seed: Annotated[int, Range(0)] = 0,
    engine: str | None = None,
) -> CommandOutput:
    """Estimate the probability that an episode of a scenario fails, where that is too rare to count.

    The estimate is stored in risks/. It goes into the safety case and can hold the checkpoint, but cannot ship it.

    Args:
        scenario: The scenario over whose distribution the probability is taken.
        checkpoint: The checkpoint to run. Default: the candidate.
        metric: A metric that worsens as an episode nears failure, to guide the sampling. Default: the nearness to
            any of the task's limits.
        episodes: The episodes to run in all.
        violations: Count only violations. By default an episode also fails if it does not succeed.
        seed: Another number gives an independent estimate. It replaces no earlier one.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
    """
    from simgate.evidence.current import current_suite, find_entry
    from simgate.evidence.lineup import choose_candidate
    from simgate.gate.risks import RiskQuestion, setup_hash, store_estimate
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.rollout.runtime import find_runtime
    from simgate.rollout.served_model import with_fingerprints
    from simgate.search.rare.episodes import RiskRunner
    from simgate.search.rare.estimation import METHOD_VERSION, estimate_risk
    from simgate.search.rare.space import ScenarioSpace
    from simgate.tasks.registry import tasks_of

    candidate = choose_candidate(workspace, checkpoint, read_checkpoints(workspace))
    candidate.check_fits(workspace)
    entry = find_entry(current_suite(workspace, candidate.tasks), candidate.tasks, scenario)
    candidate = candidate.for_task(entry.scenario.task)
    spec = tasks_of(workspace)[candidate.task].spec
    _check_can_estimate(entry, spec, metric, violations)

    runtime = with_fingerprints(workspace, find_runtime(workspace, candidate.task, engine), [candidate])
    question = RiskQuestion(
        checkpoint_sha256=candidate.sha256,
        task=candidate.task,
        conditions=entry.scenario.conditions,
        setup=setup_hash(runtime, candidate, entry.scenario, workspace.settings.gate.violation_limits),
        event="violation" if violations else "failure",
        metric=metric,
        episodes=episodes,
        seed=seed,
        method_version=METHOD_VERSION,
    )
    stored = _find_answer(workspace, question)
    is_new = stored is None
    replay_key = None
    if stored is None:
        with episode_bar(runtime.engine) as on_progress:
            space = ScenarioSpace(entry.scenario)
            runner = RiskRunner(workspace, runtime, candidate, spec, space, question, on_progress)
            stored = store_estimate(workspace, estimate_risk(runner))
        replay_key = _save_for_replay(runner)

    assert stored.estimate
    document = {
        "id": stored.id,
        "path": str(workspace.root / stored.path),
        "episodes": episodes,
        "episodes_run": episodes if is_new else 0,
        "event": question.event,
        "metric": metric,
        "replay": replay_key,
        "upper_without_assumptions": stored.estimate.plain.upper,
        **stored.estimate.model_dump(mode="json", exclude={"format", "question"}),
        "checkpoint": candidate.name,
        "scenario": entry.scenario.id,
    }
    lines = [_headline(stored.estimate, candidate.name, entry)]
    lines += [labelled(label, text, _LABEL_WIDTH) for label, text in _details(stored.estimate, entry, replay_key)]
    lines.append(f"Stored as {stored.path}." if is_new else f"This was estimated before, as {stored.path}.")
    return CommandOutput(document, lines)


def _check_can_estimate(entry: "SuiteEntry", spec: "TaskSpec", metric: str | None, violations: bool) -> None:
    if entry.imported:
        raise InputError(f"The episodes of {spec.name} are imported, so simgate cannot run others.")
    if violations and not entry.has_violations:
        raise InputError(f"Nothing counts as a violation in the task {spec.name}. Leave out --violations.")
    if metric is not None and metric not in spec.all_metrics:
        raise InputError(f"The task {spec.name} has no metric '{metric}'. {suggest(metric, spec.all_metrics)}")


def _find_answer(workspace: WorkspaceFolder, question: "RiskQuestion") -> "StoredEstimate | None":
    """Return the stored estimate for this very question, unless errors left it open."""
    from simgate.gate.risks import read_estimates

    for stored in read_estimates(workspace, [question.checkpoint_sha256]).stored:
        if stored.estimate and stored.estimate.question == question and not stored.estimate.diagnostics.errors:
            return stored
    return None


def _save_for_replay(runner: "RiskRunner") -> str | None:
    """Add the likeliest failure to the episodes that `simgate replay` looks among, and return its short key."""
    import polars as pl

    from simgate.rollout.keys import context_key, episode_key
    from simgate.rollout.table import EPISODES

    failure = runner.likeliest_failure
    if not failure:
        return None
    key = episode_key(runner.runtime, context_key(runner.runtime, runner.checkpoint), failure.draw)
    row = {
        **failure.stored_outcome,
        "key": key,
        "task": runner.checkpoint.task,
        "scenario": runner.space.scenario.id,
        "checkpoint": runner.checkpoint.name,
        "checkpoint_sha256": runner.checkpoint.sha256,
        "use": "risk",
        "seed": failure.draw.seed,
        "faults": failure.draw.faults_json,
        "time_limit_s": failure.draw.time_limit_s,
    }
    path = runner.workspace.last_rollout
    earlier = EPISODES.read(path) if path.is_file() else EPISODES.of()
    EPISODES.write(pl.concat([earlier, EPISODES.of([row])]), path)
    return key[:_SHORT_KEY_LENGTH]


def _headline(estimate: "RiskEstimate", checkpoint: str, entry: "SuiteEntry") -> str:
    subject = printable(f"{checkpoint} in {entry.scenario.id}: the probability of a {estimate.question.event}")
    if estimate.probability is None:
        return f"{subject} is not measured. It is at most {probability_text(estimate.upper)}."
    odds = f", or 1 in {float(f'{1 / estimate.probability:.2g}'):,.0f}" if estimate.probability < 0.1 else ""
    interval = f"{probability_text(estimate.lower)} to {probability_text(estimate.upper)}"
    return (
        f"{subject} is {probability_text(estimate.probability)}{odds} ({estimate.confidence:.0%} interval {interval})."
    )


def _details(estimate: "RiskEstimate", entry: "SuiteEntry", replay_key: str | None) -> Iterator[tuple[str, str]]:
    """Yield each line of diagnostics, as a label and its text."""
    diagnostics = estimate.diagnostics
    episodes = count(estimate.question.episodes, "episode")
    plain = estimate.plain
    if estimate.fallback:
        yield "method", f"Plain sampling, in a budget of {episodes}. {estimate.fallback} {estimate.reason or ''}"
    else:
        yield (
            "may have missed",
            "A way to fail that no episode came near, such as a thin slice of a range or a rare seed. Allowing for "
            f"any, the probability is at most {probability_text(plain.upper)}.",
        )
        guide = estimate.question.metric or "the nearness to failure"
        yield "method", f"Importance sampling in {episodes}, guided by {guide}. {estimate.reason or ''}"
    if diagnostics.weighted_episodes:
        text = f"{diagnostics.weighted_failures:,} of {diagnostics.weighted_episodes:,} failed."
        if diagnostics.largest_weight_share is not None:
            text += (
                f" By their weights they count for {diagnostics.effective_failures:.1f}, and the heaviest has "
                f"{percent(diagnostics.largest_weight_share)} of the weight."
            )
        yield "weighted episodes", text
    yield "plain episodes", f"{plain.events:,} of {plain.finished:,} failed."
    if diagnostics.seed_share is not None:
        yield "seed", f"It causes {diagnostics.seed_share:.0%} of the guide's variation, and cannot be steered."
    if estimate.likeliest_failure or replay_key:
        values = f"{estimate.likeliest_failure}. " if estimate.likeliest_failure else ""
        yield "likeliest failure", values + (f"Watch it with `simgate replay {replay_key}`." if replay_key else "")
    for warning in estimate.warnings:
        yield "warning", warning
    yield "in the gate", _effect_on_gate(estimate, entry)


def _effect_on_gate(estimate: "RiskEstimate", entry: "SuiteEntry") -> str:
    from simgate.gate.checks.risks import find_excess

    excess = find_excess(estimate, entry)
    if not excess:
        return "It informs the safety case. Only the gate's own plain episodes can meet a threshold."
    if not excess.is_shown:
        return f"It warns: {excess}."
    if excess.is_of_violations:
        return f"It holds this checkpoint: {excess}."
    return f"It holds this checkpoint once the simulator's level is `gate`, and until then warns: {excess}."
