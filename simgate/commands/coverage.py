"""What `simgate dataset compare` does."""

from pathlib import Path

from simgate.commands.ingest import choose_mappings
from simgate.commands.layout import table
from simgate.commands.options import assigned
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, suggest
from simgate.system.text import count, percent, printable, some
from simgate.workspace.folder import WorkspaceFolder

_SHOWN = 40


def compare(
    workspace: WorkspaceFolder,
    dataset: str,
    logs: list[str],
    *,
    in_order: bool = False,
    match: list[str] | None = None,
    source: str | None = None,
    assignments: list[str] | None = None,
    plot: Path | None = None,
) -> CommandOutput:
    """Show where real logs lie outside a synthetic dataset, channel by channel."""
    from simgate.datasets.coverage import synthetic_channels
    from simgate.datasets.coverage_plot import draw_coverage
    from simgate.datasets.folder import CARD
    from simgate.datasets.real_segments import RealSegments
    from simgate.datasets.recorded import RecordedDataset
    from simgate.evidence.cards import DatasetCard
    from simgate.report.figures import check_plot
    from simgate.tasks.registry import tasks_of
    from simgate.tasks.zoo import ZOO
    from simgate.workspace.storage import write_atomic

    matches = assigned(match or [], "--match")
    check_plot(plot)
    if not (
        folder := next((one for one in (workspace.datasets / dataset, Path(dataset)) if (one / CARD).is_file()), None)
    ):
        if (workspace.recipes / f"{dataset}.yaml").is_file():
            raise InputError(f"The dataset {dataset} is not on this machine. `dvc pull datasets/dvc.yaml` fetches it.")
        names = [path.parents[1].name for path in workspace.datasets.glob(f"[!.]*/{CARD}")]
        raise InputError(f"There is no dataset '{dataset}' on this machine. {suggest(dataset, names)}")
    if (card := DatasetCard.read(folder / CARD)).kind != "episodes":
        raise InputError(f"{card.name} has no episodes to compare. `simgate dataset export` makes some.")
    channels, met, strange = synthetic_channels(folder), set[str](), set[str]()
    for name in set(matches.values()) - channels.keys():
        raise InputError(f"--match: {card.name} has no channel '{name}'. {suggest(name, channels)}")
    joints = tasks_of(workspace)[card.task].spec.joints if card.task in ZOO else ()
    mapping_for = choose_mappings(workspace, source, None, assignments or [])
    runs = RealSegments(workspace, RecordedDataset(folder), joints, in_order, matches, mapping_for)
    for run in (run for address in logs for run in runs.of(address)):
        (met if run.channel in channels else strange).add(run.channel)
        if run.channel in channels:
            channels[run.channel].take(run)
    if not met:
        raise InputError(
            f"No channel of the logs ({some(sorted(strange), 8) or 'they have none'}) is one of the dataset's "
            f"({some(list(channels), 8)}). Pair them with --match{', or give --in-order' * (not in_order)}."
        )
    found = [one.compared(workspace.settings.gate.confidence) for name, one in channels.items() if name in met]
    found.sort(key=lambda one: -one.outside / one.samples)
    drawn, title = plot or workspace.state / "plots" / f"coverage-{card.name}.png", f"Real logs against {card.name}"
    write_atomic(drawn, draw_coverage(title, [(channels[one.name], one) for one in found], drawn.suffix[1:].lower()))
    outside, unlogged = [one for one in found if one.outside], [name for name in channels if name not in met]
    rows = [
        (
            one.name,
            *(f"{low:.3g} to {high:.3g}" for low, high in (one.synthetic, one.real)),
            f"{one.outside:,} of {one.samples:,} ({percent(one.outside / one.samples)})",
            f"{one.runs.events:,} of {one.runs.finished:,} ({percent(one.runs.lower)} to {percent(one.runs.upper)})",
            f"{one.worst[0].source}, at {one.worst[0].time_s:g} s",
        )
        for one in outside[:_SHOWN]
    ]
    lines = [
        *table(("channel", "synthetic", "real", "samples outside", "runs with any", "the farthest"), rows)[
            : None if rows else 0
        ],
        f"The real data lies outside {card.name} in {len(outside):,} of {count(len(found), 'channel')}.",
        *[f"Not in the logs: {some(unlogged, 8)}."] * bool(unlogged),
        *[f"Not in the dataset: {some(sorted(strange), 8)}."] * bool(strange),
        f"Plot: {drawn}",
    ]
    document = {
        "channels": [one.model_dump(mode="json") | {"outside": one.outside} for one in found],
        "only_synthetic": unlogged,
        "only_real": sorted(strange),
        "plot": str(drawn),
    }
    return CommandOutput(document, map(printable, lines))
