"""Import results of another simulator, count what is stored, and run the gate on it."""

import json

from simgate.gate.decision import Decision
from simgate.rollout.imported import ImportStore
from simgate.stages import (  # noqa: TID251
    correlate,
    gate,
    identify,
    illustrate,
    ingest,
    prepare,
    repeat,
    report,
    rollout,
    scenarios,
    search,
)


def take(workspace, simgate, text, *flags, name="results.csv"):
    (workspace.root / name).write_text(text)
    return simgate("results", "import", name, *flags)


def decided(workspace):
    """The stages, in this process."""
    for stage in (prepare, ingest, identify, scenarios, rollout, repeat, correlate, gate, illustrate, search, report):
        stage.run(workspace.find())
    decision = Decision.read(workspace.results.decision)
    return decision.verdict, {
        check.name: check.status for check in decision.checks if check.status in ("hold", "insufficient")
    }


def tally(workspace):
    """Return the stored successes, failures and errors."""
    outcomes = ImportStore(workspace.imported).results["success"].to_list()
    return outcomes.count(True), outcomes.count(False), outcomes.count(None)


def harness_episode(number, success=True, **keys):
    return {"episode_id": number, "metrics": {"success": success}} | keys


def take_harness(workspace, simgate, episodes_by_task, *flags, **keys):
    """Import a file as vla-evaluation-harness writes it, for the checkpoint v1."""
    tasks = [
        {"task": task, "episodes": episodes, "num_episodes": len(episodes), "avg_steps": 80.0}
        for task, episodes in episodes_by_task.items()
    ]
    text = json.dumps({"benchmark": "Pantry", "mode": "sync", "tasks": tasks} | keys, indent=2)
    return take(workspace, simgate, text, "--checkpoint", "v1", *flags, name="pantry.json")
