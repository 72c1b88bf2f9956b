"""Every name that simgate stores, or that people write in a file. tests/frozen/names.txt lists them, and only grows.

Usage: python -m tests.support.stored_names

That adds the new names to the list. To rename something in the code, keep its stored name as an `alias`.
"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from simgate.datasets.recipe import Recipe
from simgate.datasets.resumable import ExportProgress
from simgate.evidence import statements
from simgate.evidence.cards import DatasetCard
from simgate.evidence.input_files import InputFiles
from simgate.evidence.links import LINKS
from simgate.faults.catalogue import FAULTS
from simgate.fleet import records, store
from simgate.fleet.logs.latest_motion import MOTION
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.summary import IngestSummary
from simgate.fleet.triage.raised import RaisedIncidents
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.gate.adverse import AdverseRecord
from simgate.gate.checks.check import Check
from simgate.gate.checks.leaks import FINGERPRINTS, TrainingRecord
from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import Decision
from simgate.gate.evidence import Today
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity
from simgate.gate.risks import RiskEstimate, RiskEstimates
from simgate.gate.upgrades import declared_versions
from simgate.gate.validity.records import Validity
from simgate.gate.waivers import WaiverFile, Waivers
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.identification.records import RobotFit
from simgate.policies import kinds
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.manifest import Manifest
from simgate.policies.servers.fingerprint import ModelFingerprint
from simgate.report.replays import Footage, Replays
from simgate.report.safety_case import SafetyCase
from simgate.rollout.imported import RESULTS, ImportReceipt
from simgate.rollout.runtime import CodeVersion, Runtime, Runtimes
from simgate.rollout.table import EPISODES
from simgate.scenarios.expansions import Acceptance, Expansion, ExpansionRecord
from simgate.scenarios.hazards import Hazard, HazardRegister
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import PromotedScenarios, Suite, SuiteEntry
from simgate.search.curves import HazardCurves
from simgate.search.tail.records import Searches, TaskSearch
from simgate.tasks.batched_env import Measurements
from simgate.tasks.binding import KINDS
from simgate.tasks.registry import zoo_specs
from simgate.workspace.documents import Document
from simgate.workspace.folder import ResultPaths
from simgate.workspace.pipeline.stages import stage_names
from simgate.workspace.settings import CellSettings, CorrelationSettings, GateSettings, Settings
from tests.support.paths import PROJECT

NAMES_FILE = PROJECT / "tests" / "frozen" / "names.txt"

MODELS = {
    "params.yaml": Settings,
    "params.yaml gate": GateSettings,
    "params.yaml cell": CellSettings,
    "params.yaml correlation": CorrelationSettings,
    "manifest.yaml": Manifest,
    "waivers.yaml": WaiverFile,
    "triage.yaml": Vocabulary,
    "scenario": Scenario,
    "hazard": Hazard,
    "mapping": SourceMapping,
    "recipe": Recipe,
    "pinned fit": RobotFit,
    **{f"{kind} task": binding for kind, binding in KINDS.items()},
    "signed record": statements._Predicate,
    "check": Check,
    "checkpoint": Checkpoint,
    "runtime": Runtime,
    "suite entry": SuiteEntry,
    "dataset card": DatasetCard,
    "unfinished dataset": ExportProgress,
    "expansion": Expansion,
    "acceptance": Acceptance,
    "risk estimate": RiskEstimate,
    "footage": Footage,
    "fingerprint of a served model": ModelFingerprint,
    "raised severities": RaisedIncidents,
    "receipts.json": store._Batch,
    "receipt.json": ImportReceipt,
    "adverse.json": AdverseRecord,
    "repeats.json": RepeatSamples,
    "code.json": CodeVersion,
    "curves.json": HazardCurves,
    "search.json": Searches,
    "search of a task": TaskSearch,
    "decision.json": Decision,
    "earned.json": PromotedScenarios,
    "fits.json": LatestFits,
    "growth.json": ExpansionRecord,
    "hazards.json": HazardRegister,
    "history.json": History,
    "intake.json": IngestSummary,
    "lineup.json": Lineups,
    "pins.json": PinnedFits,
    "replays.json": Replays,
    "risks.json": RiskEstimates,
    "runtime.json": Runtimes,
    "safety-case.json": SafetyCase,
    "shipped.json": ShippedCriteria,
    "soundness.json": LedgerIntegrity,
    "sources.json": InputFiles,
    "standard.json": AcceptanceCriteria,
    "suite.json": Suite,
    "today.json": Today,
    "training.json": TrainingRecord,
    "validity.json": Validity,
    "waivers.json": Waivers,
}
TABLES = {
    "episodes": EPISODES,
    "imported episodes": RESULTS,
    "trials": records.TRIALS,
    "reported incidents": records.REPORTED,
    "incidents": records.INCIDENTS,
    "failures": records.FAILURES,
    "bindings": records.BINDINGS,
    "names": records.NAMES,
    "quarantine": records.QUARANTINE,
    "motion": MOTION,
    "training": FINGERPRINTS,
    "links": LINKS,
}


def stored_names():
    """Return the names that this build stores or reads."""
    names = {f"{label}: {key}" for label, model in MODELS.items() for key in keys_of(model)}
    names |= {f"table of {label}: {column}" for label, table in TABLES.items() for column in table.columns}
    names |= {f"fault {name}: {key}" for name, fault in FAULTS.items() for key in fault.all_quantities()}
    names |= {f"manifest.yaml: kind = {kind}" for kind in (*kinds.KINDS, kinds.IMPORTED)}
    for name, task in zoo_specs().items():
        names |= {f"task {name}: observation {observation}" for observation in task.observations}
        names |= {f"task {name}: target {target}" for fault in FAULTS for target in task.targets(fault)}
    names |= {f"trajectory: {name}" for name in Measurements.of(1).stored()}
    names |= {f"version: {part}" for part in declared_versions()}
    names |= {f"result: {path.name}" for path in vars(ResultPaths(Path())).values()}
    return names | {f"stage: {name}" for name in stage_names()}


def keys_of(model, prefix=""):
    """Yield each key, and each word that it can hold. A default that people rely on is part of a key's meaning."""
    for name, field in model.model_fields.items():
        key = prefix + (field.validation_alias or name)
        yield key
        if field.serialization_alias != field.validation_alias:
            yield f"{key} is stored as {field.serialization_alias}"
        if issubclass(model, Document) and isinstance(field.default, int | float | str) and field.default != "":
            yield f"{key} is {json.dumps(field.default)} by default"
        yield from _inside(field.annotation, key)


def _inside(annotation, key):
    if get_origin(annotation) is Literal:
        yield from (f"{key} = {word}" for word in get_args(annotation))
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if annotation not in MODELS.values():
            yield from keys_of(annotation, f"{key}.")
    else:
        for argument in get_args(annotation):
            yield from _inside(argument, key)


def frozen_names():
    """Return the names that are on the list."""
    return set(NAMES_FILE.read_text().splitlines())


if __name__ == "__main__":
    NAMES_FILE.write_text("".join(f"{name}\n" for name in sorted(frozen_names() | stored_names())))
