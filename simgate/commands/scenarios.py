"""What `simgate scenarios` does."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from simgate.commands.layout import hanging, table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.criteria import AcceptanceCriteria
    from simgate.scenarios.changes.change import Change

WEAKENED_EXIT_STATUS = 10


def list_scenarios(workspace: WorkspaceFolder) -> CommandOutput:
    """List the library, the proposals, and the provisional scenarios for the other incidents on record."""
    from simgate.evidence.standing import current_suite

    suite = current_suite(workspace)
    listed = [
        entry.scenario.model_dump(mode="json", exclude={"format", "accept"})
        | entry.model_dump(mode="json", exclude={"scenario"})
        for entry in suite.entries
    ]
    rows = [
        (
            s["id"],
            s["origin"],
            s["role"],
            s["episodes"],
            len(s["incidents"]),
            s["mirrors"] or "",
            ", ".join([*s["faults"], *s.get("parameters", ())]),
        )
        for s in listed
    ]
    lines = table(("scenario", "from", "role", "episodes", "incidents", "mirrors", "faults"), rows)
    lines += [
        printable(f"No scenario for {count(len(g.incidents), g.type + ' incident')}: {g.reason}.")
        for g in suite.uncovered
    ]
    return CommandOutput({"scenarios": listed, "uncovered": [group.model_dump() for group in suite.uncovered]}, lines)


def check(workspace: WorkspaceFolder) -> CommandOutput:
    """Check every scenario file and the hazard register, and name the line of each problem."""
    from simgate.scenarios.hazards import read_register
    from simgate.scenarios.library import load_files
    from simgate.search.candidate_causes import check_plausible_tasks
    from simgate.search.curves import check_curves
    from simgate.tasks.registry import tasks_of

    found = load_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])
    check_plausible_tasks(tasks_of(workspace), workspace.settings.expand)
    hazards = read_register(workspace).hazards
    check_curves(hazards, [scenario for _, scenario in found], workspace)
    said = f"{count(len(found), 'scenario')}, {count(len(hazards), 'hazard')}, and no problem."
    return CommandOutput({"ok": True, "scenarios": len(found), "hazards": len(hazards)}, [said])


def accept(workspace: WorkspaceFolder, names: list[str] | None = None, *, everything: bool = False) -> CommandOutput:
    """Move proposals into the library, with their neighbours."""
    from simgate.scenarios import expansions

    if bool(names) == everything:
        raise InputError("Name the proposals, or give --all. `simgate scenarios list` shows them.")
    with workspace.lock("expand"):
        moved = {name: workspace.label(path) for name, path in expansions.accept(workspace, names or None).items()}
    lines = [printable(f"Accepted {name}, in {path}") for name, path in moved.items()]
    document = {"accepted": [{"id": name, "path": path} for name, path in moved.items()]}
    return CommandOutput(document, [*lines, "Commit them." if moved else "There is no proposal."])


def diff(workspace: WorkspaceFolder, *, against: str = "HEAD") -> CommandOutput:
    """Compare what the suite, the settings and the trials mean. Exits 10 on a weakening that has no waiver."""
    from simgate.evidence.history import read_waivers
    from simgate.gate import waivers

    weaker, stronger = changes_against(workspace, against)
    written = read_waivers(workspace)
    accepted = {waiver.change: waiver for waiver in (*written.committed, *written.uncommitted)}
    open_ones = [change for change in weaker if change.id not in accepted]
    lines = [hanging("stronger", f"{change.text}.", 10, "pass") for change in stronger]
    for change in weaker:
        waiver = accepted.get(change.id)
        said = f" {waiver.accepted_by} accepts that: {waiver.reason}" if waiver else ""
        lines.append(
            hanging("waived" if waiver else "weaker", f"{change.text}.{said}", 10, "warn" if waiver else "hold")
        )
    lines.append(f"Against {against}: {count(len(weaker), 'weakening')}, {count(len(stronger), 'strengthening')}.")
    if open_ones:
        lines += [
            f"To accept a weakening, run `simgate waive CHANGE --reason R`, or fill this in, in {waivers.FILE}:",
            *map(printable, waivers.template(open_ones)),
        ]
    document = {
        "weakened": [change.model_dump() | {"waived": change.id in accepted} for change in weaker],
        "strengthened": [change.model_dump() for change in stronger],
    }
    return CommandOutput(document, lines, WEAKENED_EXIT_STATUS if open_ones else 0)


def changes_against(workspace: WorkspaceFolder, against: str) -> "tuple[list[Change], list[Change]]":
    """Return the weakenings and the strengthenings."""
    from simgate.evidence.standing import current_incidents
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import settled
    from simgate.gate.weakening import strengthened, weakened
    from simgate.tasks.registry import tasks_of

    pairs = _standards(workspace, against)
    specs = tasks_of(workspace).specs
    store = FleetStore(workspace.fleet)
    gone = settled(store, current_incidents(workspace, store))
    weaker = dict.fromkeys(change for old, new in pairs for change in weakened(old, new, specs, gone))
    stronger = dict.fromkeys(change for old, new in pairs for change in strengthened(old, new, specs))
    return list(weaker), list(stronger)


def _standards(workspace: WorkspaceFolder, against: str) -> "list[tuple[AcceptanceCriteria, AcceptanceCriteria]]":
    """Each old one, with the present one to compare it with."""
    from simgate.evidence.decisions import PastDecisions
    from simgate.evidence.history import as_of
    from simgate.evidence.lineup import NO_BASELINE, baseline_name
    from simgate.evidence.standing import current_incidents, current_suite
    from simgate.fleet.store import FleetStore
    from simgate.gate.criteria import AcceptanceCriteria
    from simgate.gate.plugin_code import plugin_hashes
    from simgate.tasks.registry import tasks_of

    def standard(of: WorkspaceFolder, tasks: Sequence[str], with_baseline: Sequence[str]) -> AcceptanceCriteria:
        store = FleetStore(of.fleet)
        suite = current_suite(of, tasks, current_incidents(of, store))
        known = tasks_of(of)
        return AcceptanceCriteria.of(
            known, suite, of.settings, store.trials(), tasks or list(known), with_baseline, plugins=plugin_hashes(of)
        )

    def named(of: WorkspaceFolder) -> list[str]:
        """Which task each baseline does is for the gate to find. A waiver's id hashes this name, so it is frozen."""
        return ["the candidate"] if set(of.settings.baseline) - {NO_BASELINE} else []

    if against == "shipped":
        if not (olds := PastDecisions(workspace).shipped(tasks_of(workspace)).standards):
            raise InputError("No decision of this workspace has shipped yet.")
        has_baseline = bool(baseline_name(workspace))
        return [
            (
                old,
                standard(
                    workspace,
                    [task for task in old.tasks if task in tasks_of(workspace)],
                    old.with_baseline * has_baseline,
                ),
            )
            for old in olds
        ]
    with as_of(workspace, against) as then:
        old = standard(then, (), named(then))
    return [(old, standard(workspace, (), named(workspace) or old.with_baseline * bool(baseline_name(workspace))))]


def schema(workspace: WorkspaceFolder | None) -> CommandOutput:
    """Print the JSON Schema of a scenario file, for an editor."""
    from simgate.faults.catalogue import Catalogue
    from simgate.scenarios.json_schema import published_schema
    from simgate.tasks.registry import tasks_of

    document = published_schema(tasks_of(workspace).plugins.faults if workspace else Catalogue())
    return CommandOutput(document, [json.dumps(document, indent=1)])
