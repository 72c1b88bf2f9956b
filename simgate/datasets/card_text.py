"""Put a dataset's card into words, for its README and for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from simgate.evidence.cards import DatasetCard, DatasetCounts, RealShare, ScenarioShare
from simgate.system.text import count, escape_markdown, percent, short_list


def describe_dataset(card: DatasetCard) -> Iterator[str]:
    """Yield sentences that say what the dataset contains, and what was left out of it."""
    if card.kind == "randomisation":
        yield f"{count(card.episodes, 'draw')} of fault values for the task {card.task}."
    else:
        yield from _describe_synthetic_episodes(card)
    empty_scenarios = [scenario.id for scenario in card.scenarios if not scenario.counts.episodes]
    empty_tasks = [task for task, counts in _counts_by_task(card).items() if not counts.episodes]
    if empty_tasks:
        yield f"It has nothing of {count(len(empty_tasks), 'task')}: {short_list(empty_tasks)}."
    if empty_scenarios:
        yield f"It has nothing of {short_list(empty_scenarios)}."
    if card.recipe.get("failed"):
        yield f"Its scenarios failed in the decision {card.recipe['failed']}."
    if card.real:
        yield from _describe_real_episodes(card, card.real)
    for reason, episodes in card.left_out.items():
        yield f"Left out: {episodes:,} that {reason}."


def scenario_table(card: DatasetCard) -> tuple[Sequence[str], list[Sequence[object]]]:
    """Return the headers and rows of a table with each scenario's counts."""
    has_outcomes = card.kind == "episodes"
    headers: Sequence[str]
    if has_outcomes:
        headers = ("scenario", "episodes", "on the edge", "twins", "successes", "violations", "incidents")
    else:
        headers = ("scenario", "draws", "on the edge", "incidents")

    rows: list[Sequence[object]] = []
    for scenario in card.scenarios:
        counts = scenario.counts
        row: list[object] = [scenario.id, counts.episodes, counts.on_edge]
        if has_outcomes:
            row += [counts.twins, counts.successes, counts.violations]
        row.append(short_list(list(scenario.incidents), 3))
        rows.append(tuple(row))
    return headers, rows


def task_table(card: DatasetCard) -> tuple[Sequence[str], list[Sequence[object]]]:
    """Return the headers and rows of a table with each task's counts."""
    headers = ("task", "episodes", "frames", "on the edge", "twins", "successes", "violations")
    rows: list[Sequence[object]] = [
        (task, counts.episodes, counts.frames, counts.on_edge, counts.twins, counts.successes, counts.violations)
        for task, counts in _counts_by_task(card).items()
    ]
    return headers, rows


def render_readme(dataset_id: str, card: DatasetCard) -> str:
    """Return the dataset's README, in Markdown."""
    lines = [f"# {escape_markdown(card.name)}", "", f"`{dataset_id}`", ""]
    lines += [_bullet(sentence) for sentence in describe_dataset(card)]

    tables = [scenario_table(card)] if card.task else [task_table(card), scenario_table(card)]
    for headers, rows in tables:
        lines += ["", _table_row(headers), "|---" * len(headers) + "|"]
        lines += [_table_row(row) for row in rows]

    for scenario in card.scenarios:
        lines += ["", f"## {escape_markdown(scenario.id)}", ""]
        lines += [_bullet(fact) for fact in _describe_scenario(scenario)]

    command = f"simgate checkpoints add --trained-on {dataset_id}"
    lines += ["", f"Its seeds are for training alone. Tie a checkpoint to it with `{command}`.", ""]
    return "\n".join(lines)


def _counts_by_task(card: DatasetCard) -> dict[str, DatasetCounts]:
    totals: dict[str, Counter[str]] = {task: Counter() for task in card.tasks}
    for scenario in card.scenarios:
        totals[card.task or scenario.task].update(scenario.counts.model_dump())
    return {task: DatasetCounts(**counts) for task, counts in totals.items()}


def _describe_synthetic_episodes(card: DatasetCard) -> Iterator[str]:
    checkpoint = card.checkpoint.name if card.checkpoint else ""
    expert = card.expert.name if card.expert else ""
    real_episodes = card.real.episodes if card.real else 0
    episodes = count(card.episodes - real_episodes, "synthetic episode")
    tasks = f"the task {card.task}" if card.task else count(len(card.tasks), "task")
    layout = ", as LeRobot v2.1" if card.recipe.get("lerobot") else ""
    yield f"{episodes} of {tasks}, on {card.versions['engine']}{layout}."

    if card.recipe["drive"] == "expert":
        yield f"The expert, {expert}, drove, and saw the truth."
    elif expert:
        yield f"{checkpoint} drove, and each action is what the expert, {expert}, would have done."
    else:
        yield f"{checkpoint} drove."

    all_counts = [scenario.counts for scenario in card.scenarios]
    has_mistakes = any(counts.violations or counts.successes < counts.episodes for counts in all_counts)
    if has_mistakes and not expert:
        yield "Each action is its own, also where it went wrong. For imitation, give --expert or --only-good."


def _describe_real_episodes(card: DatasetCard, real: RealShare) -> Iterator[str]:
    episode_share = percent(real.episodes / card.episodes)
    frame_share = percent(real.frames / card.frames)
    yield (
        f"{count(real.episodes, 'real episode')} from {real.source.name}, {real.distinct:,} of them distinct: "
        f"{episode_share} of the episodes and {frame_share} of the frames."
    )
    if real.held_out:
        yield f"Left out as held-out trials: {count(real.held_out, 'real episode')}."
    if real.unused:
        yield f"Left out of the real episodes: {short_list(list(real.unused), 20)}."


def _describe_scenario(scenario: ScenarioShare) -> list[str]:
    facts = list(scenario.faults)
    if scenario.edge:
        facts.append(scenario.edge)
    if not facts:
        facts.append("No fault.")
    if scenario.incidents:
        facts.append("Incidents: " + ", ".join(scenario.incidents))
    if scenario.hazards:
        facts.append("Hazards: " + ", ".join(scenario.hazards))
    return facts


def _bullet(text: str) -> str:
    return f"- {escape_markdown(text)}"


def _table_row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(escape_markdown(str(cell)) for cell in cells) + " |"
