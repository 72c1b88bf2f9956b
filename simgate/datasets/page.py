"""A dataset's card, for people."""

from collections.abc import Iterator, Sequence

from simgate.evidence.cards import DatasetCard
from simgate.system.text import count, markdown, percent, some


def summary(card: DatasetCard) -> Iterator[str]:
    """In plain sentences."""
    checkpoint, expert = (one.name if one else "" for one in (card.checkpoint, card.expert))
    if card.kind == "randomisation":
        yield f"{count(card.episodes, 'draw')} of fault values for the task {card.task}."
    else:
        real = card.real.episodes if card.real else 0
        made = count(card.episodes - real, "synthetic episode")
        yield f"{made} of the task {card.task}, on {card.versions['engine']}."
        if card.recipe["drive"] == "expert":
            yield f"The expert, {expert}, drove, and saw the truth."
        else:
            yield f"{checkpoint} drove" + (
                f", and each action is what the expert, {expert}, would have done." if expert else "."
            )
        own = (one.counts for one in card.scenarios if not expert)
        if any(one.violations or one.successes < one.episodes for one in own):
            yield "Each action is its own, also where it went wrong. For imitation, give --expert or --only-good."
    if unused := [one.id for one in card.scenarios if not one.counts.episodes]:
        yield f"It has nothing of {some(unused)}."
    if card.recipe.get("failed"):
        yield f"Its scenarios failed in the decision {card.recipe['failed']}."
    if mixed := card.real:
        yield (
            f"{count(mixed.episodes, 'real episode')} from {mixed.source.name}, {mixed.distinct:,} of them distinct: "
            f"{percent(mixed.episodes / card.episodes)} of the episodes "
            f"and {percent(mixed.frames / card.frames)} of the frames."
        )
        yield from [f"Left out as held-out trials: {count(mixed.held_out, 'real episode')}."] * bool(mixed.held_out)
        yield from [f"Left out of the real episodes: {some(list(mixed.unused), 20)}."] * bool(mixed.unused)
    yield from (f"Left out: {number:,} that {why}." for why, number in card.left_out.items())


def rows_of(card: DatasetCard) -> tuple[Sequence[str], list[Sequence[object]]]:
    ran = card.kind == "episodes"
    headers = (
        "scenario",
        "episodes" if ran else "draws",
        "on the edge",
        *("twins", "successes", "violations") * ran,
        "incidents",
    )
    return headers, [
        (
            one.id,
            (n := one.counts).episodes,
            n.on_edge,
            *(n.twins, n.successes, n.violations) * ran,
            some(list(one.incidents), 3),
        )
        for one in card.scenarios
    ]


def page_of(name: str, card: DatasetCard) -> str:
    headers, rows = rows_of(card)
    lines = [f"# {markdown(card.name)}", "", f"`{name}`", "", *(f"- {markdown(line)}" for line in summary(card)), ""]
    lines += ("| " + " | ".join(markdown(str(cell)) for cell in row) + " |" for row in (headers, *rows))
    lines.insert(-len(rows), "|---" * len(headers) + "|")
    for one in card.scenarios:
        facts = [*one.faults, *filter(None, [one.edge])] or ["No fault."]
        facts += (
            f"{label}: {', '.join(ids)}"
            for label, ids in (("Incidents", one.incidents), ("Hazards", one.hazards))
            if ids
        )
        lines += ["", f"## {markdown(one.id)}", "", *(f"- {markdown(fact)}" for fact in facts)]
    closing = (
        f"Its seeds are for training alone. Tie a checkpoint to it with `simgate checkpoints add --trained-on {name}`."
    )
    return "\n".join([*lines, "", closing, ""])
