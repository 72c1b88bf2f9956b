"""What `simgate sweep` does."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from simgate.commands.layout import table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.terminal import episode_bar
from simgate.system.text import count, percent, printable, slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.stats.crossing import Crossing

_MOST_EPISODES = 1_000_000


def sweep(
    workspace: WorkspaceFolder,
    swept: list[str],
    *,
    checkpoint: str | None = None,
    scenario: str | None = None,
    assignments: list[str] | None = None,
    steps: Annotated[int, Interval(ge=2, le=101)] | None = None,
    episodes: Annotated[int, Interval(ge=1)] | None = None,
    threshold: Annotated[float, Interval(ge=0, le=1)] | None = None,
    safe: bool = False,
    plot: Path | None = None,
    engine: str | None = None,
) -> CommandOutput:
    """Draw success against a fault's strength, and find where the checkpoint breaks."""
    import polars as pl

    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.standing import current_suite, find_entries
    from simgate.gate.outcomes import gate_rates
    from simgate.gate.rates import with_violations
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.report import figures, sweep_plot
    from simgate.rollout.runner import EpisodeRequest, roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.scenarios.fault_parameters import parse_dial
    from simgate.scenarios.schema import Scenario
    from simgate.search import sweep as sweeps
    from simgate.search.candidate_causes import plausible
    from simgate.stats.crossing import crossing
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.storage import write_atomic

    settings, is_map = workspace.settings, len(swept) == 2
    steps, episodes = steps or (7 if is_map else 11), episodes or (24 if is_map else 64)
    if len(swept) > 2 or steps ** len(swept) * episodes > _MOST_EPISODES:
        raise InputError(f"A sweep takes one quantity or two, and {_MOST_EPISODES:,} episodes at most.")
    figures.check_plot(plot)
    chosen = choose_candidate(workspace, checkpoint, read_checkpoints(workspace))
    chosen.check_fits(workspace)
    entries = find_entries(current_suite(workspace, chosen.tasks), chosen.tasks, [scenario]) if scenario else []
    if len(chosen.tasks) > 1 and not entries:
        raise InputError(f"{chosen.name} does several tasks. Name a --scenario of the one to sweep.")
    base = entries[0].scenario if entries else Scenario.of(tasks_of(workspace)[chosen.task].spec, id="nominal")
    chosen, needs = chosen.on(base.task), entries[0].success_at_least if entries else settings.suite.success_at_least
    if tasks_of(workspace)[base.task].kind == "imported":
        raise InputError(f"The episodes of {base.task} are imported, so simgate cannot run others.")
    task = tasks_of(workspace)[base.task].spec
    needs, suspects = (
        needs if threshold is None else threshold,
        plausible(tasks_of(workspace)[task.name], settings.expand),
    )
    axes = [sweeps.axis_of(parse_dial(text, base.fault_specs, task), steps, task, suspects) for text in swept]
    grid = sweeps.grid(base, task, [parse_dial(text, base.fault_specs, task) for text in assignments or []], axes)
    for dial in (axis.dial for axis in axes):
        if not task.reaches(dial.fault, dial.target, chosen.manifest.takes):
            raise InputError(f"{dial.fault} on {dial.target} reaches nothing that {chosen.name} uses.")

    runtime, orders = (
        find_runtime(workspace, task.name, engine),
        [EpisodeRequest(chosen, one, sweeps.FAMILY, episodes) for one in grid.values()],
    )
    with episode_bar(runtime.engine) as on_progress:
        done = with_violations(
            roll_out(workspace, orders, runtime, settings.rollout, on_progress).episodes, settings.gate
        )
    if done["success"].is_null().all():
        raise InputError(f"Every episode of {chosen.name} ended in an error: {done['error'][0]}")
    confidence = settings.gate.confidence
    found = gate_rates(done.with_columns(pl.col("success") & pl.col("clean")) if safe else done, confidence)
    rates = {levels: found[one.id] for levels, one in grid.items()}
    plot = plot or workspace.state / "plots" / f"sweep-{slug(' '.join([chosen.name, *swept]))[:150]}.png"
    title, kind = f"{chosen.name} on {runtime.engine}{f', in {scenario}' if scenario else ''}", plot.suffix[1:].lower()
    document: dict[str, object] = {
        "checkpoint": chosen.name,
        "axes": [{"fault": a.dial.fault, "target": a.dial.target, "quantity": a.dial.key} for a in axes],
        "threshold": needs,
        "points": [{"at": at, "success": a.model_dump(), "violations": b.model_dump()} for at, (a, b) in rates.items()],
        "breaking_point": None,
        "plot": str(plot),
    }
    if is_map:
        write_atomic(plot, sweep_plot.draw_map(title, axes, rates, needs, kind))
        rows = [(f"{y:g}", *(rates[x, y][0].events for x in axes[0].levels)) for y in axes[1].levels]
        lines = [f"Successes in {episodes:,}. Across: {axes[0].dial.label}. Down: {axes[1].dial.label}."]
        lines += table(("", *(f"{x:g}" for x in axes[0].levels)), rows)
    else:
        counts = ([getattr(rate, name) for rate, _ in rates.values()] for name in ("events", "errors"))
        broke = crossing(axes[0].levels, next(counts), next(counts), episodes, needs, confidence)
        write_atomic(plot, sweep_plot.draw_curve(title, axes[0], rates, needs, broke, kind))
        document["breaking_point"] = {
            "value": broke.estimate,
            "holds_at": broke.last_above,
            "broken_at": broke.first_below,
        }
        cells = [
            (f"{at:g}", a, f"{percent(a.lower)} to {percent(a.upper)}", b.events) for (at,), (a, b) in rates.items()
        ]
        lines = table(
            (axes[0].dial.name.rpartition(".")[2], "successes", f"{percent(confidence)} bounds", "violations"), cells
        )
        lines.append(_finding(broke, needs, confidence))
        if not safe and (unsafe := len(done.filter("success", "violation"))):
            lines.append(f"{count(unsafe, 'success', 'successes')} had a violation. --safe counts those as failures.")
    return CommandOutput(document, map(printable, [*lines, f"Plot: {plot}"]))


def _finding(broke: "Crossing", needs: float, confidence: float) -> str:
    found = "does not cross it in this range" if broke.estimate is None else f"crosses it at about {broke.estimate:.3g}"
    shown = [
        f"{what} {level:g}"
        for what, level in (("it holds as far as", broke.last_above), ("it is broken from", broke.first_below))
        if level is not None
    ]
    sure = " and ".join(shown) or "these episodes show nothing"
    return f"The threshold is {percent(needs)}, and success {found}. At {percent(confidence)} confidence, {sure}."
