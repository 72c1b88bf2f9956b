"""`simgate dataset compare`: show where real logs lie outside a synthetic dataset."""

from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.ingest import choose_mappings
from simgate.commands.layout import table
from simgate.commands.options import parse_assignments, split_commas
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, suggest
from simgate.system.text import count, percent, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.datasets.coverage import ChannelComparison
    from simgate.datasets.recorded import RealEpisode, RecordedDataset
    from simgate.evidence.cards import DatasetCard

_MAX_ROWS = 40
_MAX_NAMES = 8


def compare(
    workspace: WorkspaceFolder,
    dataset: str,
    logs: list[str],
    *,
    task: str | list[str] | None = None,
    in_order: bool = False,
    match: list[str] | None = None,
    source: str | None = None,
    assignments: list[str] | None = None,
    plot: Path | None = None,
) -> CommandOutput:
    """Show where real logs lie outside a synthetic dataset, channel by channel.

    Args:
        dataset: The synthetic dataset's name or folder.
        logs: The real data: LeRobot datasets, or files, folders and s3:// addresses of logs.
        task: Compare only the episodes of these tasks, each as a name, a binding of many or a glob pattern.
        in_order: Pair a real dataset's values with the synthetic ones by position, and not by name.
        match: Pairs of channels, each as `REAL=SYNTHETIC`.
        source: The mapping that says how to read the logs, by its name or its file.
        assignments: Values that the logs lack, each as `NAME=VALUE`.
        plot: The plot to write: .png, .svg or .pdf. Default: a file in .simgate/plots.
    """
    from simgate.datasets.coverage import synthetic_channels
    from simgate.datasets.coverage_plot import draw_coverage
    from simgate.datasets.folder import CARD
    from simgate.datasets.real_segments import RealSegmentReader
    from simgate.datasets.recorded import RecordedDataset
    from simgate.evidence.cards import DatasetCard
    from simgate.report.figures import check_plot_path
    from simgate.tasks.registry import tasks_of
    from simgate.tasks.zoo import ZOO
    from simgate.workspace.storage import write_atomic

    matches = parse_assignments(match or [], "--match")
    check_plot_path(plot)
    folder = _find_dataset(workspace, dataset)
    card = DatasetCard.read(folder / CARD)
    if card.kind != "episodes":
        raise InputError(f"{card.name} has no episodes to compare. `simgate dataset export` makes some.")
    synthetic = RecordedDataset(folder)
    episodes = _episodes_of_tasks(workspace, card, synthetic, split_commas(task))
    histograms = synthetic_channels(synthetic, episodes)
    for name in matches.values():
        if name not in histograms:
            raise InputError(f"--match: {card.name} has no channel '{name}'. {suggest(name, histograms)}")

    joints = tasks_of(workspace)[card.task].spec.joints if card.task in ZOO else ()
    mapping_for = choose_mappings(workspace, source, None, assignments or [])
    all_instructions = {episode.task for episode in synthetic.episodes if episode.is_synthetic}
    other_instructions = all_instructions - {episode.task for episode in episodes}
    segments = RealSegmentReader(workspace, synthetic, joints, in_order, matches, mapping_for, other_instructions)
    real_channels = set()
    for address in logs:
        for segment in segments.read_segments(address):
            real_channels.add(segment.channel)
            if segment.channel in histograms:
                histograms[segment.channel].add_segment(segment)
    shared = [name for name in histograms if name in real_channels]
    only_synthetic = [name for name in histograms if name not in real_channels]
    only_real = sorted(real_channels - histograms.keys())
    if not shared:
        raise _no_shared_channel(only_real, only_synthetic, in_order)

    comparisons = [histograms[name].comparison(workspace.settings.gate.confidence) for name in shared]
    comparisons.sort(key=lambda channel: -channel.outside / channel.samples)
    plot = plot or workspace.state / "plots" / f"coverage-{card.name}.png"
    panels = [(histograms[channel.name], channel) for channel in comparisons]
    write_atomic(plot, draw_coverage(f"Real logs against {card.name}", panels, plot.suffix[1:].lower()))

    lines = _comparison_lines(card.name, comparisons)
    if not card.task and not task:
        lines.append(f"Its {len(card.tasks):,} tasks are pooled, so one may cover another's gap. --task compares one.")
    if only_synthetic:
        lines.append(f"Not in the logs: {short_list(only_synthetic, _MAX_NAMES)}.")
    if only_real:
        lines.append(f"Not in the dataset: {short_list(only_real, _MAX_NAMES)}.")
    lines.append(f"Plot: {plot}")
    document = {
        "channels": [channel.model_dump(mode="json") | {"outside": channel.outside} for channel in comparisons],
        "only_synthetic": only_synthetic,
        "only_real": only_real,
        "plot": str(plot),
    }
    return CommandOutput(document, map(printable, lines))


def _find_dataset(workspace: WorkspaceFolder, dataset: str) -> Path:
    """Return the folder of a dataset that is given by its name or its path."""
    from simgate.datasets.folder import CARD

    for folder in (workspace.datasets / dataset, Path(dataset)):
        if (folder / CARD).is_file():
            return folder
    if (workspace.recipes / f"{dataset}.yaml").is_file():
        raise InputError(f"The dataset {dataset} is not on this machine. `dvc pull datasets/dvc.yaml` fetches it.")
    names = [path.parents[1].name for path in workspace.datasets.glob(f"[!.]*/{CARD}")]
    raise InputError(f"There is no dataset '{dataset}' on this machine. {suggest(dataset, names)}")


def _episodes_of_tasks(
    workspace: WorkspaceFolder, card: "DatasetCard", dataset: "RecordedDataset", selectors: list[str]
) -> "list[RealEpisode]":
    """Return the dataset's synthetic episodes of the selected tasks, or of all."""
    from simgate.datasets.lerobot import TASK_NAME
    from simgate.tasks.registry import tasks_of

    tasks = tasks_of(workspace).select(selectors) if selectors else card.tasks
    synthetic = [episode for episode in dataset.episodes if episode.is_synthetic]
    episodes = [episode for episode in synthetic if (card.task or episode.row[TASK_NAME]) in tasks]
    if not episodes:
        raise InputError(f"--task: {card.name} has no episode of {short_list(list(tasks))}. {suggest('', card.tasks)}")
    return episodes


def _no_shared_channel(real: list[str], synthetic: list[str], in_order: bool) -> InputError:
    real_names = short_list(real, _MAX_NAMES) or "they have none"
    advice = "Pair them with --match." if in_order else "Pair them with --match, or give --in-order."
    return InputError(
        f"No channel of the logs ({real_names}) is one of the dataset's ({short_list(synthetic, _MAX_NAMES)}). {advice}"
    )


def _comparison_lines(dataset: str, comparisons: "list[ChannelComparison]") -> list[str]:
    outside = [channel for channel in comparisons if channel.outside]
    lines = []
    if outside:
        headers = ("channel", "synthetic", "real", "samples outside", "runs with any", "the farthest")
        lines = table(headers, map(_table_row, outside[:_MAX_ROWS]))
    lines.append(f"The real data lies outside {dataset} in {len(outside):,} of {count(len(comparisons), 'channel')}.")
    return lines


def _table_row(channel: "ChannelComparison") -> tuple[str, ...]:
    runs = channel.runs
    farthest = channel.worst[0]
    return (
        channel.name,
        f"{channel.synthetic[0]:.3g} to {channel.synthetic[1]:.3g}",
        f"{channel.real[0]:.3g} to {channel.real[1]:.3g}",
        f"{channel.outside:,} of {channel.samples:,} ({percent(channel.outside / channel.samples)})",
        f"{runs.events:,} of {runs.finished:,} ({percent(runs.lower)} to {percent(runs.upper)})",
        f"{farthest.source}, at {farthest.time_s:g} s",
    )
