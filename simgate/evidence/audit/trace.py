"""Trace a decision, checkpoint, incident or other item to all that it came from and all that rests on it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.evidence.aliases import Aliases, describe_approval
from simgate.evidence.audit.lineage import Lineage
from simgate.evidence.audit.link_tables import COUNT_COLUMNS, LinkTables, Rows, Sections
from simgate.evidence.audit.stored_tables import scan_stored_input
from simgate.evidence.cards import DatasetCard
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import ApprovalEvent, RevocationEvent
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.store import FleetStore
from simgate.rollout.table import EPISODES
from simgate.system.terminal import note
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder

KINDS = ("decision", "checkpoint", "scenario", "hazard", "dataset", "incident", "trial", "file", "episode")
"""What can be traced. The kinds that are cheapest to look up come first."""

# The columns that a trace shows.
_SOURCE = ("source", "sheet", "row", "source_sha256")
_TRIAL = ("id", "ref", "checkpoint", "checkpoint_sha256", "task", "stratum", "split", "origin", "success")
_INCIDENT = ("id", "ref", "type", "severity", "checkpoint", "robot", "origin", "description")
_EPISODE = ("key", "task", "scenario", "checkpoint", "checkpoint_sha256", "use", "seed", "faults", "success", "error")

# The fewest digits of a hash by which something can be named.
_MIN_DIGITS = 6
_MIN_INCIDENT_DIGITS = 4
_MIN_FILE_DIGITS = 8
_EPISODE_KEY_PREFIX = re.compile(r"[0-9a-f]{6,32}")


@dataclass
class EvidenceTrace:
    """The item that was traced, and all that is linked to it."""

    kind: str
    id: str
    sections: Sections = field(default_factory=dict)


class EvidenceTracer:
    """Follows the links in a workspace's evidence. It checks the ledger's signatures, and no file's hash."""

    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger) -> None:
        self._workspace = workspace
        self._ledger = ledger
        self._decisions = ledger.decisions
        self._links = LinkTables(workspace, self._decisions)
        self._lineage = Lineage(workspace, self._decisions, self._links)
        for remark in ledger.untrusted_key_warnings():
            note(remark)
        if self._links.missing:
            decisions = count(self._links.missing, "decision")
            note(f"The folders of {decisions} are not whole. `simgate audit verify` names them.")

    def trace(self, name: str, kind: str | None = None) -> EvidenceTrace:
        """Trace the item that has this name, id or hash. With no `kind`, the first of KINDS that has it is used."""
        tracers = {
            "decision": self._trace_decision,
            "checkpoint": self._trace_checkpoint,
            "scenario": self._trace_scenario,
            "hazard": self._trace_hazard,
            "dataset": self._trace_dataset,
            "incident": self._trace_incident,
            "trial": self._trace_trial,
            "file": self._trace_file,
            "episode": self._trace_episode,
        }
        kinds = [kind] if kind else KINDS
        for possible_kind in kinds:
            trace = tracers[possible_kind](name)
            if trace:
                return trace
        searched = kind or f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
        raise InputError(
            f"No {searched} on record is called '{name}'. A checkpoint, scenario or "
            "hazard is on record from its first decision."
        )

    # One method for each kind. Each returns None if nothing of its kind has that name.

    def _trace_decision(self, name: str) -> EvidenceTrace | None:
        if not any(_names_decision(name, decision_id) for decision_id in self._decisions):
            return None
        decision_id = self._ledger.find_decision(name).event.decision
        links = self._links.rows.filter(decision=decision_id)
        checkpoints = links.filter(kind="checkpoint").select(
            "role", "task", "episodes", "trials", checkpoint="label", sha256="name"
        )
        sections = self._decision_sections([decision_id])
        sections["checkpoints"] = checkpoints.to_dicts()
        sections.update(self._links.scenario_sections(links))
        sections["incidents"] = self._covered_incidents(links)
        sections.update(self._lineage.training_data_of([decision_id]))
        return EvidenceTrace("decision", decision_id, sections)

    def _trace_checkpoint(self, name: str) -> EvidenceTrace | None:
        sha256 = self._find_checkpoint(name)
        if sha256 is None:
            return None
        roles = self._links.rows.filter(kind="checkpoint", name=sha256)
        as_candidate = roles.filter(role="candidate")["decision"]
        links = self._links.rows.filter(pl.col("decision").is_in(as_candidate.implode()))
        decision_ids = links["decision"].unique().to_list()

        trials = self._fleet.trials().filter(checkpoint_sha256=sha256)
        trial_counts = trials.group_by(
            "task", "stratum", "split", "origin", "source", "source_sha256", maintain_order=True
        ).agg(trials=pl.len(), successes=pl.sum("success"))
        checkpoint_names = roles["label"].unique().to_list()
        reported = self._fleet.incidents().filter(pl.col("checkpoint").is_in([*checkpoint_names, sha256]))

        sections = {"aliases": self._aliases_of(sha256, roles["task"].unique().sort().to_list())}
        sections.update(self._decision_sections(decision_ids))
        sections["roles"] = roles.select("decision", "role", "task", *COUNT_COLUMNS, "trials").to_dicts()
        sections.update(self._links.scenario_sections(links))
        sections.update(self._lineage.training_data_of(decision_ids))
        sections["trials"] = trial_counts.to_dicts()
        sections["incidents"] = self._covered_incidents(links)
        sections["reported"] = reported.select("id", "ref", *_SOURCE).to_dicts()
        return EvidenceTrace("checkpoint", sha256, sections)

    def _trace_scenario(self, name: str) -> EvidenceTrace | None:
        def has_scenario(_: str, card: DatasetCard) -> bool:
            return any(scenario.id == name for scenario in card.contributing_scenarios)

        sections = self._sections_by_name("scenario", name)
        if sections is None:
            return None
        sections.update(self._lineage.datasets_and_checkpoints(has_scenario))
        return EvidenceTrace("scenario", name, sections)

    def _trace_hazard(self, name: str) -> EvidenceTrace | None:
        sections = self._sections_by_name("hazard", name)
        return None if sections is None else EvidenceTrace("hazard", name, sections)

    def _trace_dataset(self, name: str) -> EvidenceTrace | None:
        """Trace one version of a dataset by its id, or every version by its name."""
        lineage = self._lineage.datasets_and_checkpoints(lambda dataset_id, card: name in (dataset_id, card.name))
        datasets = lineage["datasets"]
        if not datasets:
            return None
        dataset_ids = [dataset["dataset"] for dataset in datasets]
        incident_ids = [incident_id for dataset in datasets for incident_id in dataset["incidents"]]
        incidents = self._fleet.incidents().filter(pl.col("id").is_in(incident_ids))
        links = self._links.rows.filter(pl.col("name").is_in(dataset_ids), kind="dataset")
        decisions_to_fix = [dataset["mends"] for dataset in datasets]

        sections = {"incidents": incidents.select("id", "ref", *_SOURCE).to_dicts()}
        sections.update(lineage)
        sections.update(self._decision_sections(links["decision"].to_list() + decisions_to_fix))
        return EvidenceTrace("dataset", name if len(datasets) > 1 else dataset_ids[0], sections)

    def _trace_incident(self, name: str) -> EvidenceTrace | None:
        incident = self._find_incident(name)
        if not incident:
            return None
        incident_id = incident["id"]
        links = self._links.incident_rows(pl.col("name") == incident_id)
        labels = [
            label.model_dump(mode="json", exclude_none=True, exclude={"incident", "severity_then"})
            for label in self._fleet.labels
            if label.incident == incident_id
        ]
        sections = {
            "incident": [_pick(incident, _INCIDENT)],
            "source": [self._source_of(incident)],
            "labels": labels,
        }
        sections.update(self._links.scenario_sections(links))
        sections.update(self._lineage.datasets_and_checkpoints(lambda _, card: incident_id in card.incidents))
        sections.update(self._decision_sections(links["decision"].to_list()))
        return EvidenceTrace("incident", incident_id, sections)

    def _trace_trial(self, name: str) -> EvidenceTrace | None:
        matches = self._fleet.trial_history().filter((pl.col("id") == name) | (pl.col("ref") == name))
        if matches["version"].n_unique() > 1:
            matches = matches.unique("group", keep="last")  # Of a trial that has several versions, show the last.
        trial = _only_match(matches, "id", name)
        if not trial:
            return None
        sections = {"trial": [_pick(trial, _TRIAL)], "source": [self._source_of(trial)]}
        decision_ids = self._decisions_using_trials(pl.col("id") == trial["id"])
        sections.update(self._decision_sections(decision_ids))
        return EvidenceTrace("trial", trial["id"], sections)

    def _trace_file(self, name: str) -> EvidenceTrace | None:
        receipts = [receipt for receipt in self._fleet.receipts if _names_file(name, receipt.source, receipt.sha256)]
        if not receipts:
            return None
        is_from_file = pl.col("source_sha256").is_in([receipt.sha256 for receipt in receipts])
        incidents = self._fleet.incidents().filter(is_from_file)
        trials = self._fleet.trials().filter(is_from_file)
        links = self._links.incident_rows(pl.col("name").is_in(incidents["id"].implode()))
        decision_ids = links["decision"].to_list()
        if len(trials):
            decision_ids += self._decisions_using_trials(is_from_file)

        sections: Sections = {
            "source": [
                {"source": receipt.source, "source_sha256": receipt.sha256, "account": receipt.account}
                for receipt in receipts
            ],
            "incidents": incidents.select("id", "ref", "sheet", "row").to_dicts(),
            "trials": trials.select("id", "ref", "checkpoint", "stratum", "success", "sheet", "row").to_dicts(),
        }
        sections.update(self._links.scenario_sections(links))
        sections.update(self._decision_sections(decision_ids))
        return EvidenceTrace("file", receipts[-1].source, sections)

    def _trace_episode(self, name: str) -> EvidenceTrace | None:
        if not _EPISODE_KEY_PREFIX.fullmatch(name):
            return None
        has_key = pl.col("key").str.starts_with(name)
        matches = scan_stored_input(self._workspace, self._ledger, "episodes.parquet", EPISODES, has_key)
        episode = _only_match(matches.unique("key", keep="last"), "key", name)
        if not episode:
            return None
        sections = {"episode": [_pick(episode, _EPISODE)], "incidents": self._covered_incidents(matches)}
        sections.update(self._links.scenario_sections(matches))
        sections.update(self._decision_sections(matches["decision"].to_list()))
        return EvidenceTrace("episode", episode["key"], sections)

    # Look-ups that those methods use.

    @cached_property
    def _fleet(self) -> FleetStore:
        return FleetStore(self._workspace.fleet)

    def _find_checkpoint(self, name: str) -> str | None:
        """Return the hash of the latest checkpoint that has this name, or whose hash starts so."""
        has_hash = pl.col("name").str.starts_with(name) & (len(name) >= _MIN_DIGITS)
        matches = self._links.rows.filter((pl.col("label") == name) | has_hash, kind="checkpoint")
        if matches.is_empty():
            return None
        latest: str = matches["name"][-1]
        earlier = sorted({sha256[:12] for sha256 in matches["name"] if sha256 != latest})
        if earlier:
            note(f"'{name}' has named other content too: {short_list(earlier)}. This is the latest.")
        return latest

    def _find_incident(self, name: str) -> dict[str, Any] | None:
        """Find an incident by the team's reference or the start of its id, among today's and then the stored ones."""
        digits = name.removeprefix("inc-")
        has_id = pl.col("id").str.starts_with(f"inc-{digits}") & (len(digits) >= _MIN_INCIDENT_DIGITS)
        condition = (pl.col("ref") == name) | has_id
        matches = self._fleet.incidents().filter(condition)
        if matches.is_empty() and name.startswith("inc-"):
            stored = scan_stored_input(self._workspace, self._ledger, "incidents.parquet", INCIDENTS, condition)
            matches = stored.unique("id", keep="last")
        return _only_match(matches, "id", name)

    def _sections_by_name(self, kind: str, name: str) -> Sections | None:
        """Return all that is linked to a scenario or a hazard, or None if no decision has it."""
        links = self._links.rows.filter(kind=kind, name=name)
        if links.is_empty():
            return None
        sections = {"incidents": self._covered_incidents(links)}
        sections.update(self._links.scenario_sections(links))
        sections.update(self._decision_sections(links["decision"].to_list()))
        return sections

    def _decision_sections(self, decision_ids: Collection[str]) -> Sections:
        """Return these decisions, and their approvals and revocations, in the ledger's order."""
        selected = set(decision_ids)
        decisions = []
        for decision_id, decided in self._decisions.items():
            if decision_id in selected:
                decisions.append(
                    {
                        "decision": decision_id,
                        "verdict": decided.event.label,
                        "candidate": decided.event.candidate,
                        "sha256": decided.event.sha256,
                    }
                )
        approvals = []
        for record in self._ledger.trusted_records():
            event = record.event
            if isinstance(event, ApprovalEvent | RevocationEvent) and event.decision in selected:
                approvals.append(
                    {"at": f"{record.at:%Y-%m-%d %H:%M}", "decision": event.decision, "what": describe_approval(event)}
                )
        return {"decisions": decisions, "approvals": approvals}

    def _aliases_of(self, sha256: str, tasks: list[str]) -> Rows:
        aliases = Aliases(self._ledger.trusted_records())
        rows = []
        for task in tasks:
            for alias, event in aliases.for_task(task).items():
                if event and event.sha256 == sha256:
                    rows.append({"alias": alias, "task": task, "decision": event.decision})
        return rows

    def _covered_incidents(self, rows: pl.DataFrame) -> Rows:
        """Return the incidents that the scenarios in `rows` cover, each with the file and row that reported it."""
        covered = self._links.covered_incidents(rows)
        if covered.is_empty():
            return []
        sources = self._fleet.incidents().select("id", "ref", *_SOURCE)
        return covered.join(sources, on="id", how="left", maintain_order="left").to_dicts()

    def _source_of(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return where a trial or an incident was read from, and the path of that file's stored copy if it has one."""
        sha256 = row["source_sha256"]
        is_stored = any(stored.sha256 == sha256 for record in self._decisions.values() for stored in record.event.kept)
        source = _pick(row, _SOURCE)
        source["kept"] = f"evidence/{sha256}" if is_stored else None
        return source

    def _decisions_using_trials(self, condition: pl.Expr) -> list[str]:
        """Return the decisions on which the trials bear. Only held-out trials of a checkpoint that was compared do."""
        held_out = condition & (pl.col("split") == "holdout")
        trials = scan_stored_input(self._workspace, self._ledger, "trials.parquet", TRIALS, held_out)
        compared = self._links.rows.filter(kind="checkpoint").select("decision", "task", checkpoint_sha256="name")
        return trials.join(compared, on=compared.columns)["decision"].unique().to_list()


def _names_decision(name: str, decision_id: str) -> bool:
    """Return whether `name` is `last`, the whole id, or the start of the hash that follows the id's date."""
    if name == "last":
        return True
    digits = decision_id[len("YYYY-MM-DD-") :]
    return len(name) >= _MIN_DIGITS and (name == decision_id or digits.startswith(name))


def _names_file(name: str, path: str, sha256: str) -> bool:
    """Return whether `name` is the file's path, the end of its path, or the start of its hash."""
    if path == name or path.endswith(f"/{name}"):
        return True
    return len(name) >= _MIN_FILE_DIGITS and sha256.startswith(name)


def _only_match(matches: pl.DataFrame, id_column: str, name: str) -> dict[str, Any] | None:
    """Return the single row, or None if there is none. Several rows are an error that lists their ids."""
    if len(matches) > 1:
        raise InputError(f"'{name}' fits {len(matches):,}: {short_list(sorted(matches[id_column]))}. Name one.")
    return next(matches.iter_rows(named=True), None)


def _pick(row: dict[str, Any], columns: tuple[str, ...]) -> dict[str, Any]:
    return {column: row[column] for column in columns}
