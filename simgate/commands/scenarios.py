"""`simgate scenarios`: list, check and accept scenarios, and find changes that weaken the gate."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import labelled, table
from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import clean_signer, clean_text, refuse_blank_name
from simgate.errors import InputError
from simgate.system.text import count, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.criteria import AcceptanceCriteria
    from simgate.scenarios.changes.change import Change
    from simgate.scenarios.expansions import Acceptance
    from simgate.scenarios.suite import Suite, SuiteEntry

    CriteriaPair = tuple[AcceptanceCriteria, AcceptanceCriteria]
    """Old acceptance criteria, and the current ones to compare with them."""

WEAKENED_EXIT_STATUS = 10
_LABEL_WIDTH = 10


def list_scenarios(workspace: WorkspaceFolder) -> CommandOutput:
    """List the suite: the library, the proposals, and provisional scenarios for the incidents that neither covers."""
    from simgate.evidence.current import current_incidents, suite_of_every_incident

    incidents = current_incidents(workspace)
    suite = suite_of_every_incident(workspace, incidents)
    scenarios = []
    for entry in suite.entries:
        scenario = entry.scenario.model_dump(mode="json", exclude={"format", "accept"})
        scenarios.append(scenario | entry.model_dump(mode="json", exclude={"scenario"}))

    headers = ("scenario", "from", "role", "episodes", "incidents", "mirrors", "faults")
    ids_by_row = defaultdict(list)
    for entry, scenario in zip(suite.entries, scenarios, strict=True):
        ids_by_row[entry.scenario.shared_id, _table_cells(scenario)].append(entry.scenario.id)
    rows = [
        (ids[0] if len(ids) == 1 else f"{shared_id} ({len(ids)} tasks)", *cells)
        for (shared_id, cells), ids in ids_by_row.items()
    ]
    lines = table(headers, rows)
    names = {incident: reference or incident for incident, reference in incidents.select("id", "ref").iter_rows()}
    lines += _incident_lines(suite, names)
    document = {"scenarios": scenarios, "uncovered": [group.model_dump() for group in suite.uncovered]}
    return CommandOutput(document, lines)


def _incident_lines(suite: "Suite", names: Mapping[str, str]) -> Iterator[str]:
    """Say which incidents each provisional scenario guards, and why the others have none. `names` are by id."""
    for entry in suite.entries:
        if entry.origin == "provisional":
            listed = short_list([names[incident] for incident in entry.incidents], 3)
            yield printable(f"{entry.scenario.id} guards {listed}.")
    for group in suite.uncovered:
        number = count(len(group.incidents), f"{group.type} incident")
        listed = short_list([names[incident] for incident in group.incidents], 3)
        yield printable(f"No scenario for {number} ({listed}): {group.reason}.")


def _table_cells(scenario: dict[str, Any]) -> tuple[object, ...]:
    faults_and_parameters = [*scenario["faults"], *scenario.get("parameters", ())]
    return (
        scenario["origin"],
        scenario["role"],
        scenario["episodes"],
        len(scenario["incidents"]),
        scenario["mirrors"] or "",
        ", ".join(faults_and_parameters),
    )


def check(workspace: WorkspaceFolder) -> CommandOutput:
    """Check the scenario files and the hazard register. The error names the file and line of each problem."""
    from simgate.gate.families import refuse_unclear_families
    from simgate.scenarios.hazards import read_hazard_register
    from simgate.scenarios.library import load_scenario_files
    from simgate.search.candidate_causes import check_plausible_tasks
    from simgate.search.curves import check_curves
    from simgate.tasks.registry import tasks_of

    files = load_scenario_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])
    scenarios = [scenario for _, scenario in files]
    check_plausible_tasks(tasks_of(workspace), workspace.settings.expand)
    refuse_unclear_families(workspace.settings.gate, list(tasks_of(workspace)))
    hazards = read_hazard_register(workspace).hazards
    check_curves(hazards, scenarios, workspace)
    summary = f"{count(len(scenarios), 'scenario')}, {count(len(hazards), 'hazard')}, and no problem."
    return CommandOutput({"ok": True, "scenarios": len(scenarios), "hazards": len(hazards)}, [summary])


def accept(
    workspace: WorkspaceFolder,
    names: list[str] | None = None,
    *,
    everything: bool = False,
    by: str | None = None,
    reason: str | None = None,
) -> CommandOutput:
    """Move proposed scenarios into the library, each with its milder and harsher neighbours.

    Where an incident's cause is not identified, naming its scenario also records that you accept it for that incident.
    A must-fix incident is not covered until then.

    Args:
        names: The ids of the proposals to accept, or of scenarios in the library that wait for a person.
        everything: Move every proposal, and accept none by name. Give either this or `names`.
        by: The person who accepts. Default: git's `user.name`.
        reason: Why the scenario will do, although the cause is not identified.
    """
    from simgate.evidence.current import current_suite
    from simgate.scenarios import expansions

    if bool(names) == everything:
        raise InputError("Name the proposals, or give --all. `simgate scenarios list` shows them.")
    refuse_blank_name(by)
    signer = clean_signer(by)
    reason = clean_text(reason, "--reason")
    with workspace.lock("expand"):
        awaiting = [entry for entry in current_suite(workspace).entries if entry.awaiting_acceptance]
        named = [entry for entry in awaiting if entry.scenario.id in (names or ())]
        in_library = {entry.scenario.id for entry in named if entry.origin == "library"}
        to_move = [name for name in names if name not in in_library] if names else None
        paths = expansions.accept_proposals(workspace, to_move)
        acceptances = [_acceptance_of(entry, signer, reason) for entry in named]
        for acceptance in acceptances:
            expansions.save_acceptance(workspace, acceptance)
    moved = {name: workspace.label(path) for name, path in paths.items()}
    blocking = [entry.scenario.id for entry in awaiting if entry.must_fix and entry not in named]

    document = {
        "accepted": [{"id": name, "path": path} for name, path in moved.items()],
        "acceptances": [record.model_dump(mode="json", exclude={"format", "conditions"}) for record in acceptances],
        "awaiting": blocking,
    }
    return CommandOutput(document, map(printable, _accept_lines(moved, acceptances, blocking)))


def _acceptance_of(entry: "SuiteEntry", signer: str, reason: str | None) -> "Acceptance":
    from simgate.scenarios.expansions import Acceptance

    return Acceptance(
        at=datetime.now(UTC),
        by=signer,
        reason=reason,
        scenario=entry.scenario.id,
        conditions=entry.scenario.conditions,
        incidents=entry.awaiting_acceptance,
    )


def _accept_lines(
    moved: Mapping[str, str], acceptances: "Sequence[Acceptance]", blocking: Sequence[str]
) -> Iterator[str]:
    for name, path in moved.items():
        yield f"Accepted {name}, in {path}"
    for acceptance in acceptances:
        incidents = count(len(acceptance.incidents), "incident")
        yield f"{acceptance.by} accepts {acceptance.scenario} for {incidents} whose cause is not identified."
    for name in blocking:
        yield (
            f"{name} does not cover its must-fix incident yet, since the cause is not identified. "
            f"Review it, and run `simgate scenarios accept {name}`."
        )
    yield "Commit the changes." if moved or acceptances else "There is no proposal."


def schema(workspace: WorkspaceFolder | None) -> CommandOutput:
    """Give the JSON Schema of a scenario file, for an editor. It includes the faults of the workspace's plug-ins."""
    from simgate.faults.catalogue import Catalogue
    from simgate.scenarios.json_schema import published_schema
    from simgate.tasks.registry import tasks_of

    faults = tasks_of(workspace).plugins.faults if workspace else Catalogue()
    document = published_schema(faults)
    return CommandOutput(document, [json.dumps(document, indent=1)])


def diff(workspace: WorkspaceFolder, *, against: str = "HEAD") -> CommandOutput:
    """Find changes to the suite, the settings and the trials that make the gate weaker or stronger.

    The exit status is 10 if a weakening has no waiver.

    Args:
        against: What to compare with: a git commit, branch or tag, or `shipped` for the last ship.
    """
    from simgate.evidence.git_history import read_waivers
    from simgate.gate import waivers

    weakenings, strengthenings = changes_against(workspace, against)
    written = read_waivers(workspace)
    waiver_by_change = {waiver.change: waiver for waiver in (*written.committed, *written.uncommitted)}
    unwaived = [change for change in weakenings if change.id not in waiver_by_change]

    lines = [labelled("stronger", f"{change.text}.", _LABEL_WIDTH, "pass") for change in strengthenings]
    for change in weakenings:
        waiver = waiver_by_change.get(change.id)
        if waiver:
            text = f"{change.text}. {waiver.accepted_by} accepts that: {waiver.reason}"
            lines.append(labelled("waived", text, _LABEL_WIDTH, "warn"))
        else:
            lines.append(labelled("weaker", f"{change.text}.", _LABEL_WIDTH, "hold"))
    totals = f"{count(len(weakenings), 'weakening')}, {count(len(strengthenings), 'strengthening')}"
    lines.append(f"Against {against}: {totals}.")
    if unwaived:
        lines.append(
            f"To accept a weakening, run `simgate waive CHANGE --reason R`, or fill this in, in {waivers.WAIVERS_FILE}:"
        )
        lines += map(printable, waivers.waiver_template(unwaived))

    document = {
        "weakened": [change.model_dump() | {"waived": change.id in waiver_by_change} for change in weakenings],
        "strengthened": [change.model_dump() for change in strengthenings],
    }
    return CommandOutput(document, lines, WEAKENED_EXIT_STATUS if unwaived else 0)


def changes_against(workspace: WorkspaceFolder, against: str) -> "tuple[list[Change], list[Change]]":
    """Return the weakenings and the strengthenings since a git revision, or since `shipped`, without repeats."""
    from simgate.evidence.current import current_incidents
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import settled_incident_ids
    from simgate.gate.weakening import find_strengthenings, find_weakenings
    from simgate.tasks.registry import tasks_of

    pairs = _pairs_since_ship(workspace) if against == "shipped" else [_pair_since_revision(workspace, against)]
    specs = tasks_of(workspace).specs
    store = FleetStore(workspace.fleet)
    settled_incidents = settled_incident_ids(store, current_incidents(workspace, store))
    weakenings = [change for old, new in pairs for change in find_weakenings(old, new, specs, settled_incidents)]
    strengthenings = [change for old, new in pairs for change in find_strengthenings(old, new, specs)]
    return list(dict.fromkeys(weakenings)), list(dict.fromkeys(strengthenings))


def _pairs_since_ship(workspace: WorkspaceFolder) -> "list[CriteriaPair]":
    """Pair the criteria that were last shipped under with the current ones for the same tasks."""
    from simgate.evidence.decisions import PastDecisions
    from simgate.evidence.lineup import baseline_name
    from simgate.tasks.registry import tasks_of

    shipped_criteria = PastDecisions(workspace).shipped_criteria(tasks_of(workspace)).standards
    if not shipped_criteria:
        raise InputError("No decision of this workspace has shipped yet.")
    has_baseline = bool(baseline_name(workspace))
    pairs = []
    for old in shipped_criteria:
        tasks = [task for task in old.tasks if task in tasks_of(workspace)]
        with_baseline = old.with_baseline if has_baseline else ()
        pairs.append((old, _acceptance_criteria(workspace, tasks, with_baseline)))
    return pairs


def _pair_since_revision(workspace: WorkspaceFolder, revision: str) -> "CriteriaPair":
    """Pair the criteria at a git revision with the current ones, over all tasks."""
    from simgate.evidence.git_history import workspace_at_revision
    from simgate.evidence.lineup import baseline_name

    with workspace_at_revision(workspace, revision) as old_workspace:
        old = _acceptance_criteria(old_workspace, (), _baseline_placeholder(old_workspace))
    with_baseline = _baseline_placeholder(workspace)
    if not with_baseline and baseline_name(workspace):  # The baseline is one that the settings do not name.
        with_baseline = old.with_baseline
    return old, _acceptance_criteria(workspace, (), with_baseline)


def _acceptance_criteria(
    workspace: WorkspaceFolder, tasks: Sequence[str], with_baseline: Sequence[str]
) -> "AcceptanceCriteria":
    """Return the workspace's criteria for the tasks, or for all tasks if none is given."""
    from simgate.evidence.current import current_incidents, current_suite
    from simgate.fleet.store import FleetStore
    from simgate.gate.criteria import AcceptanceCriteria
    from simgate.gate.plugin_code import plugin_hashes
    from simgate.tasks.registry import tasks_of

    store = FleetStore(workspace.fleet)
    suite = current_suite(workspace, tasks, current_incidents(workspace, store))
    registry = tasks_of(workspace)
    return AcceptanceCriteria.of(
        registry,
        suite,
        workspace.settings,
        store.trials(),
        tasks or list(registry),
        with_baseline,
        plugins=plugin_hashes(workspace),
    )


def _baseline_placeholder(workspace: WorkspaceFolder) -> Sequence[str]:
    """Return a stand-in for the tasks that have a baseline, or nothing if the settings name no baseline.

    Only the gate finds out which task each baseline does. A waiver's id hashes the stand-in, so it must never change.
    """
    from simgate.evidence.lineup import NO_BASELINE

    return ["the candidate"] if set(workspace.settings.baseline) - {NO_BASELINE} else []
