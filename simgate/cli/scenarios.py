"""simgate scenarios"""

import json
from functools import partial
from typing import TYPE_CHECKING

import typer

from simgate.cli.incidents import current_incidents
from simgate.cli.output import AsJson, answer, table
from simgate.text import count, printable

if TYPE_CHECKING:
    from simgate.scenarios.suite import Suite
    from simgate.workspace import Workspace

app = typer.Typer(help="The scenario library.", no_args_is_help=True)


def current_suite(workspace: "Workspace", task: str | None = None) -> "Suite":
    """The suite as a run would build it from the incidents on record."""
    from simgate.evidence.decisions import earned_conditions
    from simgate.fleet.identify.pins import fleet_range, read_pins
    from simgate.scenarios.library import load_library
    from simgate.scenarios.suite import build_suite
    from simgate.tasks.registry import TASKS

    library, incidents = load_library(workspace.scenarios), current_incidents(workspace)
    task = task or (library[0].task if library else next(iter(TASKS)))
    measured = partial(fleet_range, read_pins(workspace.robots))
    return build_suite(library, incidents, task, earned_conditions(workspace), workspace.settings.suite, measured)


@app.command("list")
def list_scenarios(as_json: AsJson = False) -> None:
    """List the library, and the scenarios made from the incidents on record."""
    from simgate.workspace import Workspace

    suite = current_suite(Workspace.find())
    listed = [
        entry.scenario.model_dump(mode="json", exclude={"format", "accept"})
        | entry.model_dump(mode="json", exclude={"scenario"})
        for entry in suite.entries
    ]
    rows = [
        (s["id"], s["role"], s["episodes"], len(s["incidents"]), s["mirrors"] or "", ", ".join(s["faults"]))
        for s in listed
    ]
    lines = table(("scenario", "role", "episodes", "incidents", "mirrors", "faults"), rows)
    lines += [
        printable(f"No scenario for {count(len(g.incidents), g.type + ' incident')}: {g.reason}.")
        for g in suite.uncovered
    ]
    answer(as_json, {"scenarios": listed, "uncovered": [group.model_dump() for group in suite.uncovered]}, lines)


@app.command()
def check(as_json: AsJson = False) -> None:
    """Check every scenario file, and name the line of each problem."""
    from simgate.scenarios.library import load_library
    from simgate.workspace import Workspace

    found = load_library(Workspace.find().scenarios)
    answer(as_json, {"ok": True, "scenarios": len(found)}, [f"{count(len(found), 'scenario')}, and no problem."])


@app.command()
def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema of a scenario file, for an editor."""
    from simgate.scenarios.schema import Scenario

    print(
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | Scenario.model_json_schema(), indent=1)
    )
