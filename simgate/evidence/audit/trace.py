"""From any one thing to all that it came from and all that rests on it."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.evidence import links
from simgate.evidence.aliases import Aliases, told
from simgate.evidence.audit.lineage import Lineage, Rows
from simgate.evidence.audit.searching import scan, scan_kept
from simgate.evidence.ledger import Ledger
from simgate.evidence.statements import ApprovalEvent, RevocationEvent
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.store import FleetStore
from simgate.rollout.table import EPISODES
from simgate.system.terminal import note
from simgate.system.text import count, some
from simgate.workspace.folder import WorkspaceFolder

_PLACE = ("source", "sheet", "row", "source_sha256")
_TRIAL = ("id", "ref", "checkpoint", "checkpoint_sha256", "task", "stratum", "split", "origin", "success", *_PLACE)
_EPISODE = ("key", "task", "scenario", "checkpoint", "checkpoint_sha256", "use", "seed", "faults", "success", "error")
_COUNTS = ("episodes", "successes", "violations")
KINDS = ("decision", "checkpoint", "scenario", "hazard", "dataset", "incident", "trial", "file", "episode")


@dataclass
class EvidenceTrace:
    kind: str
    id: str
    found: dict[str, Rows] = field(default_factory=dict)
    """By kind of thing."""


class EvidenceTracer:
    """It reads, and checks nothing but the signatures."""

    def __init__(self, workspace: WorkspaceFolder, ledger: Ledger) -> None:
        self._workspace, self._ledger, self._decisions = workspace, ledger, ledger.decisions
        paths = {workspace.decisions / name / links.FILE: [name] for name in self._decisions}
        self._paths = {path: names for path, names in paths.items() if path.is_file()}
        self._lineage = Lineage(workspace, self._decisions, lambda: self._named)
        for remark in ledger.left_out():
            note(remark)
        if absent := len(paths) - len(self._paths):
            note(f"The folders of {count(absent, 'decision')} are not whole. `simgate audit verify` names them.")

    def trace(self, name: str, kind: str | None = None) -> EvidenceTrace:
        """The cheapest kinds are tried first."""
        for one in [kind] if kind else KINDS:
            finder: Callable[[str], EvidenceTrace | None] = getattr(self, f"_{one}")
            if found := finder(name):
                return found
        what = kind or f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
        raise InputError(
            f"No {what} on record is called '{name}'. A checkpoint, scenario or "
            "hazard is on record from its first decision."
        )

    def _links(self, which: pl.Expr) -> pl.DataFrame:
        return scan(self._paths, links.LINKS, which)

    @cached_property
    def _named(self) -> pl.DataFrame:
        """Incidents are the bulk of the links, and are read only where they are asked for."""
        return self._links(pl.col("kind") != "incident")

    @cached_property
    def _store(self) -> FleetStore:
        return FleetStore(self._workspace.fleet)

    def _decided(self, names: Collection[str]) -> dict[str, Rows]:
        """With their approvals."""
        wanted = set(names)
        decisions = [
            {"decision": name, "verdict": one.event.label, "candidate": one.event.candidate, "sha256": one.event.sha256}
            for name, one in self._decisions.items()
            if name in wanted
        ]
        approvals = [
            {"at": f"{one.at:%Y-%m-%d %H:%M}", "decision": one.event.decision, "what": told(one.event)}
            for one in self._ledger.believed()
            if isinstance(one.event, ApprovalEvent | RevocationEvent) and one.event.decision in wanted
        ]
        return {"decisions": decisions, "approvals": approvals}

    def _through(self, tied: pl.DataFrame) -> dict[str, Rows]:
        """From pairs of a decision and a scenario."""
        within = self._named.join(
            tied.select("decision", "scenario").unique(), on=["decision", "scenario"], maintain_order="left"
        )
        runs = within.filter(kind="scenario")
        scenarios = runs.group_by("scenario", maintain_order=True).agg(
            pl.last("task", "role", "status"), decisions=pl.len()
        )
        return {
            "scenarios": scenarios.to_dicts(),
            "hazards": within.filter(kind="hazard").select(hazard="name").unique(maintain_order=True).to_dicts(),
            "episodes": runs.select("decision", "scenario", "status", *_COUNTS, "failures").to_dicts(),
        }

    def _incidents_of(self, tied: pl.DataFrame) -> Rows:
        pairs = tied.select("decision", "scenario").drop_nulls().unique()
        found = self._links(
            (pl.col("kind") == "incident") & pl.col("scenario").is_in(pairs["scenario"].unique().implode())
        )
        ids = (
            found.join(pairs, on=["decision", "scenario"])
            .select(id="name", scenario="scenario")
            .unique()
            .sort("id", "scenario")
        )
        if ids.is_empty():
            return []
        return ids.join(
            self._store.incidents().select("id", "ref", *_PLACE), on="id", how="left", maintain_order="left"
        ).to_dicts()

    def _decision(self, name: str) -> EvidenceTrace | None:
        if not (name == "last" and self._decisions) and not (
            len(name) >= 6 and any(name in (one, one[11:][: len(name)]) for one in self._decisions)
        ):
            return None
        decision = self._ledger.find(name).event.decision
        rows = self._named.filter(decision=decision)
        checkpoints = rows.filter(kind="checkpoint").select(
            "role", "task", "episodes", "trials", checkpoint="label", sha256="name"
        )
        found = {"checkpoints": checkpoints.to_dicts(), **self._through(rows), "incidents": self._incidents_of(rows)}
        return EvidenceTrace("decision", decision, self._decided([decision]) | found | self._lineage.behind([decision]))

    def _checkpoint(self, name: str) -> EvidenceTrace | None:
        by_hash = pl.col("name").str.starts_with(name) & (len(name) >= 6)
        if (rows := self._named.filter((pl.col("label") == name) | by_hash, kind="checkpoint")).is_empty():
            return None
        sha256 = rows["name"][-1]
        if earlier := sorted({one[:12] for one in rows["name"] if one != sha256}):
            note(f"'{name}' has stood for other content too: {some(earlier)}. This is the latest.")
        rows = self._named.filter(kind="checkpoint", name=sha256)
        gated = self._named.filter(pl.col("decision").is_in(rows.filter(role="candidate")["decision"].implode()))
        aliases, names = Aliases(self._ledger.believed()), rows["label"].unique().to_list()
        trials = (
            self._store.trials()
            .filter(checkpoint_sha256=sha256)
            .group_by("task", "stratum", "split", "origin", "source", "source_sha256", maintain_order=True)
        )
        reported = self._store.incidents().filter(pl.col("checkpoint").is_in([*names, sha256]))
        found = {
            "aliases": [
                {"alias": alias, "task": task, "decision": event.decision}
                for task in rows["task"].unique().sort()
                for alias, event in aliases.of(task).items()
                if event and event.sha256 == sha256
            ],
            **self._decided(gated["decision"].unique().to_list()),
            "roles": rows.select("decision", "role", "task", *_COUNTS, "trials").to_dicts(),
            **self._through(gated),
            **self._lineage.behind(gated["decision"].unique().to_list()),
            "trials": trials.agg(trials=pl.len(), successes=pl.sum("success")).to_dicts(),
            "incidents": self._incidents_of(gated),
            "reported": reported.select("id", "ref", *_PLACE).to_dicts(),
        }
        return EvidenceTrace("checkpoint", sha256, found)

    def _by_name(self, kind: str, name: str) -> EvidenceTrace | None:
        if (rows := self._named.filter(kind=kind, name=name)).is_empty():
            return None
        return EvidenceTrace(
            kind,
            name,
            {"incidents": self._incidents_of(rows), **self._through(rows), **self._decided(rows["decision"].to_list())},
        )

    def _scenario(self, name: str) -> EvidenceTrace | None:
        if found := self._by_name("scenario", name):
            found.found |= self._lineage.after(lambda _, card: name in {one.id for one in card.used})
        return found

    def _hazard(self, name: str) -> EvidenceTrace | None:
        return self._by_name("hazard", name)

    def _dataset(self, name: str) -> EvidenceTrace | None:
        """By its id, or by its name for every version."""
        found = self._lineage.after(lambda dataset, card: name in (dataset, card.name))
        if not (rows := found["datasets"]):
            return None
        ids, versions = [one for row in rows for one in row["incidents"]], [row["dataset"] for row in rows]
        incidents = self._store.incidents().filter(pl.col("id").is_in(ids)).select("id", "ref", *_PLACE)
        users = self._named.filter(pl.col("name").is_in(versions), kind="dataset")["decision"]
        decided = self._decided([*users, *(row["mends"] for row in rows)])
        return EvidenceTrace(
            "dataset", name if len(rows) > 1 else versions[0], {"incidents": incidents.to_dicts()} | found | decided
        )

    def _incident(self, name: str) -> EvidenceTrace | None:
        start = name.removeprefix("inc-")
        which = (pl.col("ref") == name) | (pl.col("id").str.starts_with(f"inc-{start}") & (len(start) >= 4))
        rows = self._store.incidents().filter(which)
        if rows.is_empty() and name.startswith("inc-"):
            rows = scan_kept(self._workspace, self._ledger, "incidents.parquet", INCIDENTS, which).unique(
                "id", keep="last"
            )
        if not (row := _only(rows, "id", name)):
            return None
        tied = self._links((pl.col("kind") == "incident") & (pl.col("name") == row["id"]))
        facts = {
            key: row[key] for key in ("id", "ref", "type", "severity", "checkpoint", "robot", "origin", "description")
        }
        said = [
            one.model_dump(mode="json", exclude_none=True, exclude={"incident", "severity_then"})
            for one in self._store.labels
            if one.incident == row["id"]
        ]
        found = {"incident": [facts], "source": [self._source(row)], "labels": said, **self._through(tied)}
        found |= self._lineage.after(lambda _, card: row["id"] in card.incidents)
        return EvidenceTrace("incident", row["id"], found | self._decided(tied["decision"].to_list()))

    def _source(self, row: dict[str, Any]) -> dict[str, Any]:
        kept = any(
            one.sha256 == row["source_sha256"] for signed in self._decisions.values() for one in signed.event.kept
        )
        return {key: row[key] for key in _PLACE} | {"kept": f"evidence/{row['source_sha256']}" if kept else None}

    def _using_trials(self, which: pl.Expr) -> list[str]:
        """Only held-out trials of a checkpoint that it compared bear on a decision."""
        rows = scan_kept(
            self._workspace, self._ledger, "trials.parquet", TRIALS, which & (pl.col("split") == "holdout")
        )
        compared = self._named.filter(kind="checkpoint").select("decision", "task", checkpoint_sha256="name")
        return rows.join(compared, on=compared.columns)["decision"].unique().to_list()

    def _trial(self, name: str) -> EvidenceTrace | None:
        rows = self._store.trial_history().filter((pl.col("id") == name) | (pl.col("ref") == name))
        if not (
            row := _only(rows.unique("group", keep="last") if rows["version"].n_unique() > 1 else rows, "id", name)
        ):
            return None
        found = {"trial": [{key: row[key] for key in _TRIAL if key not in _PLACE}], "source": [self._source(row)]}
        return EvidenceTrace("trial", row["id"], found | self._decided(self._using_trials(pl.col("id") == row["id"])))

    def _file(self, name: str) -> EvidenceTrace | None:
        def fits(source: str, sha256: str) -> bool:
            return source == name or source.endswith(f"/{name}") or (len(name) >= 8 and sha256.startswith(name))

        if not (receipts := [one for one in self._store.receipts if fits(one.source, one.sha256)]):
            return None
        ours = pl.col("source_sha256").is_in([one.sha256 for one in receipts])
        incidents, trials = self._store.incidents().filter(ours), self._store.trials().filter(ours)
        tied = self._links((pl.col("kind") == "incident") & pl.col("name").is_in(incidents["id"].implode()))
        found = {
            "source": [{"source": one.source, "source_sha256": one.sha256, "account": one.account} for one in receipts],
            "incidents": incidents.select("id", "ref", "sheet", "row").to_dicts(),
            "trials": trials.select("id", "ref", "checkpoint", "stratum", "success", "sheet", "row").to_dicts(),
        }
        users = [*tied["decision"], *(self._using_trials(ours) if len(trials) else ())]
        return EvidenceTrace("file", receipts[-1].source, found | self._through(tied) | self._decided(users))

    def _episode(self, name: str) -> EvidenceTrace | None:
        if not re.fullmatch(r"[0-9a-f]{6,32}", name):
            return None
        rows = scan_kept(
            self._workspace, self._ledger, "episodes.parquet", EPISODES, pl.col("key").str.starts_with(name)
        )
        if not (row := _only(rows.unique("key", keep="last"), "key", name)):
            return None
        found = {
            "episode": [{key: row[key] for key in _EPISODE}],
            "incidents": self._incidents_of(rows),
            **self._through(rows),
        }
        return EvidenceTrace("episode", row["key"], found | self._decided(rows["decision"].to_list()))


def _only(rows: pl.DataFrame, key: str, name: str) -> dict[str, Any] | None:
    if len(rows) > 1:
        raise InputError(f"'{name}' fits {len(rows):,}: {some(sorted(rows[key]))}. Name one.")
    found: Iterator[dict[str, Any]] = rows.iter_rows(named=True)
    return next(found, None)
