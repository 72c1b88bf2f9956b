"""simgate rollout"""

import time
from typing import Annotated

import typer

from simgate.cli.output import AsJson, answer, table
from simgate.cli.run import EngineOption
from simgate.errors import InputError
from simgate.terminal import episode_bar, note
from simgate.text import count, percent, printable, some


def rollout(
    checkpoint: Annotated[str | None, typer.Option(metavar="C", help="Default: the candidate.")] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="S", help="Default: the whole suite. May be repeated.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1_000_000, help="In each scenario. Default: the gate's most.")
    ] = None,
    engine: EngineOption = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, max=1024, help="Processes.")] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", min=1, max=65536, help="Environments in a worker.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the episode store.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run episodes alone, with no verdict."""
    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.standing import current_suite, find_entries
    from simgate.gate.rates import Tally, surroundings, tally, watchlist, with_violations
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.rollout.episodes import EPISODES, digest
    from simgate.rollout.runner import Order, roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    gate, settings = workspace.settings.gate, workspace.settings.rollout
    settings = settings.model_copy(update={"workers": workers or settings.workers, "batch": batch or settings.batch})
    chosen = choose_candidate(workspace, checkpoint, read_checkpoints(workspace.checkpoints, workspace.root))
    chosen.check_loads(workspace.root)
    suite = current_suite(workspace, chosen.task)
    if not (picked := find_entries(suite, chosen.task, scenario) if scenario else suite.of_task(chosen.task)):
        raise InputError(f"The task {chosen.task} has no scenario yet. Write one in {workspace.scenarios}.")
    for entry in picked:
        if idle := entry.scenario.idle_faults(chosen.manifest.observations):
            note(f"In {entry.scenario.id}, {some(idle)} reaches nothing that {chosen.name} uses.")
    orders = [Order(chosen, entry.scenario, chosen.sha256, episodes or entry.episodes) for entry in picked]
    runtime, started = find_runtime(workspace.settings, engine), time.monotonic()
    with episode_bar(runtime.engine) as on_progress:
        done = roll_out(workspace, orders, runtime, settings, on_progress, use_store=not no_cache)
    wall_s, judged = time.monotonic() - started, with_violations(done.episodes, gate)
    tallies, wrong, around = tally(judged), watchlist(judged), surroundings(judged)
    EPISODES.write(done.episodes, workspace.last_rollout)
    rates = {
        order.scenario.id: tallies.get(("gate", chosen.sha256, order.scenario.id), Tally()).rates(
            order.count, gate.confidence
        )
        for order in orders
    }
    errors = dict(
        done.episodes.drop_nulls("error")
        .group_by("error")
        .len()
        .sort("len", "error", descending=True)
        .head(5)
        .iter_rows()
    )
    document = {
        "checkpoint": chosen.name,
        "engine": runtime.engine,
        "repeats": runtime.repeats,
        "episodes": len(done.episodes),
        "ran": done.ran,
        "successes": int(done.episodes["success"].sum()),
        "errors": done.episodes["error"].count(),
        "commonest_errors": errors,
        "digest": digest(done.episodes),
        "wall_s": wall_s,
        "scenarios": [
            {
                "id": name,
                "success": a.model_dump(),
                "violations": b.model_dump(),
                "to_replay": wrong.get(name, []),
                "surroundings": around[name].model_dump() if name in around else None,
            }
            for name, (a, b) in rates.items()
        ],
    }
    rows = [
        (name, a, f"{percent(a.lower)} to {percent(a.upper)}", b.events, *wrong.get(name, [""])[:1])
        for name, (a, b) in rates.items()
    ]
    lines = [
        *table(("scenario", "successes", f"{percent(gate.confidence)} bounds", "violations", "one to replay"), rows),
        *(f"In {name}: {found}." for name, found in around.items()),
        *(printable(f"{count(number, 'error')}: {error}") for error, number in errors.items()),
        f"{chosen.name} on {runtime.engine}: {count(len(done.episodes), 'episode')}, "
        f"{done.ran:,} of them run in {wall_s:.1f} s",
        f"Digest: {document['digest']}",
    ]
    answer(as_json, document, lines)
