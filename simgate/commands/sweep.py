"""`simgate sweep`: vary a fault's strength, and find where a checkpoint breaks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from simgate.commands.layout import table
from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.terminal import episode_bar
from simgate.system.text import count, percent, printable, slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

    from simgate.gate.rates import Rate
    from simgate.policies.checkpoints import Checkpoint
    from simgate.rollout.runtime import Runtime
    from simgate.scenarios.schema import Scenario
    from simgate.search.sweep import SweepAxis
    from simgate.stats.crossing import Crossing

    Grid = dict[tuple[float, ...], Scenario]
    """The scenario at each point, by the point's level on each axis."""
    GridRates = Mapping[tuple[float, ...], tuple[Rate, Rate]]
    """The rates of success and of violations at each point."""

_MAX_EPISODES = 1_000_000
_CURVE_STEPS = 11
_CURVE_EPISODES = 64
_MAP_STEPS = 7
_MAP_EPISODES = 24


def sweep(
    workspace: WorkspaceFolder,
    swept: list[str],
    *,
    checkpoint: str | None = None,
    scenario: str | None = None,
    assignments: list[str] | None = None,
    steps: Annotated[int, Range(2, 101)] | None = None,
    episodes: Annotated[int, Range(1)] | None = None,
    threshold: Annotated[float, Range(0, 1)] | None = None,
    safe: bool = False,
    plot: Path | None = None,
    engine: str | None = None,
) -> CommandOutput:
    """Plot the success rate against a fault's strength, and find where the checkpoint breaks.

    Args:
        swept: What to vary, as `FAULT[@TARGET].QUANTITY[=LOW:HIGH]` or a task parameter's name. Give one for a curve,
            or two for a map. Default range: the plausible one.
        checkpoint: The checkpoint to run. Default: the candidate.
        scenario: Sweep on top of this scenario. Default: no other fault.
        assignments: Faults to add or change, each as `FAULT.QUANTITY=VALUE`.
        steps: Values to try along each axis. Default: 11, or 7 for a map.
        episodes: Episodes at each point. Default: 64, or 24 for a map.
        threshold: The success rate below which the checkpoint is broken. Default: the scenario's or the suite's.
        safe: Count a success with a violation as a failure.
        plot: The plot to write: .png, .svg or .pdf. Default: a file in .simgate/plots.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.
    """
    from simgate.evidence.lineup import choose_candidate
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.report import figures, sweep_plot
    from simgate.rollout.runtime import find_runtime
    from simgate.stats.crossing import find_crossing
    from simgate.workspace.storage import write_atomic

    confidence = workspace.settings.gate.confidence
    is_map = len(swept) == 2
    steps = steps or (_MAP_STEPS if is_map else _CURVE_STEPS)
    episodes = episodes or (_MAP_EPISODES if is_map else _CURVE_EPISODES)
    if len(swept) > 2 or steps ** len(swept) * episodes > _MAX_EPISODES:
        raise InputError(f"A sweep takes one quantity or two, and {_MAX_EPISODES:,} episodes at most.")
    figures.check_plot_path(plot)
    candidate = choose_candidate(workspace, checkpoint, read_checkpoints(workspace))
    candidate.check_fits(workspace)
    base, default_threshold = _base_scenario(workspace, candidate, scenario)
    candidate = candidate.for_task(base.task)
    if threshold is None:
        threshold = default_threshold
    axes, grid = _build_grid(workspace, candidate, base, swept, assignments or [], steps)

    runtime = find_runtime(workspace, base.task, engine)
    judged = _run_grid(workspace, candidate, grid, episodes, runtime)
    rates = _grid_rates(judged, grid, safe, confidence)

    if not plot:
        name = slug(" ".join([candidate.name, *swept]))[:150]
        plot = workspace.state / "plots" / f"sweep-{name}.png"
    plot_format = plot.suffix[1:].lower()
    title = f"{candidate.name} on {runtime.engine}"
    if scenario:
        title += f", in {scenario}"

    breaking_point = None
    if is_map:
        write_atomic(plot, sweep_plot.draw_map(title, axes, rates, threshold, plot_format))
        lines = _map_lines(axes, rates, episodes)
    else:
        successes = [success.events for success, _ in rates.values()]
        errors = [success.errors for success, _ in rates.values()]
        breaks = find_crossing(axes[0].levels, successes, errors, episodes, threshold, confidence)
        write_atomic(plot, sweep_plot.draw_curve(title, axes[0], rates, threshold, breaks, plot_format))
        breaking_point = {"value": breaks.estimate, "holds_at": breaks.last_above, "broken_at": breaks.first_below}
        lines = _curve_lines(axes[0], rates, confidence)
        lines.append(_describe_crossing(breaks, threshold, confidence))
        unsafe = len(judged.filter("success", "violation"))
        if unsafe and not safe:
            lines.append(f"{count(unsafe, 'success', 'successes')} had a violation. --safe counts those as failures.")
    lines.append(f"Plot: {plot}")

    document = {
        "checkpoint": candidate.name,
        "axes": [
            {"fault": axis.parameter.fault, "target": axis.parameter.target, "quantity": axis.parameter.key}
            for axis in axes
        ],
        "threshold": threshold,
        "points": [
            {"at": point, "success": success.model_dump(), "violations": violations.model_dump()}
            for point, (success, violations) in rates.items()
        ],
        "breaking_point": breaking_point,
        "plot": str(plot),
    }
    return CommandOutput(document, map(printable, lines))


def _base_scenario(workspace: WorkspaceFolder, checkpoint: "Checkpoint", name: str | None) -> "tuple[Scenario, float]":
    """Return the scenario to sweep on top of, and the success rate that it must reach."""
    from simgate.evidence.current import current_suite, find_entry
    from simgate.scenarios.schema import Scenario
    from simgate.tasks.registry import tasks_of

    if name:
        suite = current_suite(workspace, checkpoint.tasks, with_search_proposals=True)
        entry = find_entry(suite, checkpoint.tasks, name)
        return entry.scenario, entry.success_at_least
    if len(checkpoint.tasks) > 1:
        raise InputError(f"{checkpoint.name} does several tasks. Name a --scenario of the one to sweep.")
    nominal = Scenario.of(tasks_of(workspace)[checkpoint.task].spec, id="nominal")
    return nominal, workspace.settings.suite.success_at_least


def _build_grid(
    workspace: WorkspaceFolder,
    checkpoint: "Checkpoint",
    base: "Scenario",
    swept: list[str],
    assignments: list[str],
    steps: int,
) -> "tuple[list[SweepAxis], Grid]":
    """Return the axes and the scenario at each point. A fault that cannot affect the checkpoint is refused."""
    from simgate.scenarios.fault_parameters import parse_fault_parameter
    from simgate.search.candidate_causes import plausible_causes
    from simgate.search.sweep import sweep_axis, sweep_grid
    from simgate.tasks.registry import tasks_of

    task = tasks_of(workspace)[base.task]
    if task.kind == "imported":
        raise InputError(f"The episodes of {base.task} are imported, so simgate cannot run others.")
    spec = task.spec
    causes = plausible_causes(task, workspace.settings.expand)
    axes = [sweep_axis(parse_fault_parameter(text, base.fault_specs, spec), steps, spec, causes) for text in swept]
    fixed_parameters = [parse_fault_parameter(text, base.fault_specs, spec) for text in assignments]
    scenarios = sweep_grid(base, spec, fixed_parameters, axes)

    for axis in axes:
        parameter = axis.parameter
        if not spec.reaches(parameter.fault, parameter.target, checkpoint.manifest.observation_names):
            raise InputError(f"{parameter.fault} on {parameter.target} reaches nothing that {checkpoint.name} uses.")
    return axes, scenarios


def _run_grid(
    workspace: WorkspaceFolder, checkpoint: "Checkpoint", grid: "Grid", episode_count: int, runtime: "Runtime"
) -> "pl.DataFrame":
    """Run the episodes at every point, and return them with their violations."""
    from simgate.gate.rates import with_violations
    from simgate.rollout.runner import EpisodeRequest, roll_out
    from simgate.search.sweep import FAMILY

    settings = workspace.settings
    requests = [EpisodeRequest(checkpoint, scenario, FAMILY, episode_count) for scenario in grid.values()]
    with episode_bar(runtime.engine) as on_progress:
        episodes = roll_out(workspace, requests, runtime, settings.rollout, on_progress).episodes
    if episodes["success"].is_null().all():
        raise InputError(f"Every episode of {checkpoint.name} ended in an error: {episodes['error'][0]}")
    return with_violations(episodes, settings.gate)


def _grid_rates(episodes: "pl.DataFrame", grid: "Grid", safe: bool, confidence: float) -> "GridRates":
    import polars as pl

    from simgate.gate.outcomes import rates_by_scenario

    if safe:
        episodes = episodes.with_columns(pl.col("success") & pl.col("clean"))
    rates = rates_by_scenario(episodes, confidence)
    return {point: rates[scenario.id] for point, scenario in grid.items()}


def _map_lines(axes: Sequence["SweepAxis"], rates: "GridRates", episode_count: int) -> list[str]:
    across, down = axes
    successes = {point: success.events for point, (success, _) in rates.items()}
    headers = [f"{x:g}" for x in across.levels]
    rows = []
    for y in down.levels:
        cells = [successes[x, y] for x in across.levels]
        rows.append([f"{y:g}", *cells])
    heading = f"Successes in {episode_count:,}. Across: {across.parameter.label}. Down: {down.parameter.label}."
    return [heading, *table(["", *headers], rows)]


def _curve_lines(axis: "SweepAxis", rates: "GridRates", confidence: float) -> list[str]:
    rows = []
    for (level,), (success, violations) in rates.items():
        bounds = f"{percent(success.lower)} to {percent(success.upper)}"
        rows.append((f"{level:g}", success, bounds, violations.events))
    quantity = axis.parameter.name.rpartition(".")[2]
    return table((quantity, "successes", f"{percent(confidence)} bounds", "violations"), rows)


def _describe_crossing(breaks: "Crossing", threshold: float, confidence: float) -> str:
    if breaks.estimate is None:
        estimate = "does not cross it in this range"
    else:
        estimate = f"crosses it at about {breaks.estimate:.3g}"
    bounds = []
    if breaks.last_above is not None:
        bounds.append(f"it meets the threshold as far as {breaks.last_above:g}")
    if breaks.first_below is not None:
        bounds.append(f"it is broken from {breaks.first_below:g}")
    conclusion = " and ".join(bounds) or "these episodes show nothing"
    return (
        f"The threshold is {percent(threshold)}, and success {estimate}. "
        f"At {percent(confidence)} confidence, {conclusion}."
    )
