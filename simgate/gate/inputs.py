"""Read the gate's evidence from the files that the earlier stages have written."""

from pathlib import Path

from simgate.fleet.records import TRIALS
from simgate.fleet.summary import IngestSummary
from simgate.gate.adverse import AdverseRecord
from simgate.gate.checks.leaks import FINGERPRINTS, TrainingRecord
from simgate.gate.checks.plugins import find_check_plugins
from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.evidence import GateEvidence, Today
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity
from simgate.gate.risks import RiskEstimates
from simgate.gate.upgrades import GATE_PART
from simgate.gate.validity.records import Validity
from simgate.gate.waivers import Waivers
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.lineup import Lineups
from simgate.rollout.runtime import Runtimes
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_file
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


def build_criteria(workspace: WorkspaceFolder) -> AcceptanceCriteria:
    """Collect the acceptance criteria for the workspace's candidate."""
    results = workspace.results
    lineups = Lineups.read(results.lineup)
    runtimes = Runtimes.read(results.runtime).tasks.values()
    return AcceptanceCriteria.of(
        tasks_of(workspace),
        Suite.read(results.suite),
        workspace.settings,
        TRIALS.read(results.trials),
        tasks=lineups.candidate.tasks,
        with_baseline=[lineup.task for lineup in lineups.tasks if lineup.baseline],
        engines={engine for runtime in runtimes for engine in runtime.engines},
        candidate_sha256=lineups.candidate.sha256,
        plugins={label: sha256 for runtime in runtimes for label, sha256 in runtime.plugins.items()},
    )


def read_evidence(workspace: WorkspaceFolder) -> GateEvidence:
    """Read all of the gate's inputs. The acceptance criteria must have been written already."""
    results = workspace.results
    criteria = AcceptanceCriteria.read(results.criteria)
    gate_version = criteria.behaviour[GATE_PART]
    specs = tasks_of(workspace).specs
    stored_runtimes = Runtimes.read(results.runtime).tasks
    runtimes = {task: runtime.with_facts(task, specs) for task, runtime in stored_runtimes.items()}

    hashed_files = _hashed_files(workspace)
    if gate_version >= 2:
        idle = EPISODES.read(results.idle)
        repeats = RepeatSamples.read(results.repeats)
        adverse = AdverseRecord.read(results.adverse)
        hashed_files += [results.idle, results.repeats]
    else:  # A restored decision of the first release lacks these files.
        idle = EPISODES.of()
        repeats = RepeatSamples()
        adverse = AdverseRecord()

    risks = RiskEstimates()
    if gate_version >= 5:
        risks = RiskEstimates.read(results.risks)
        hashed_files.append(results.risks)

    return GateEvidence(
        lineups=Lineups.read(results.lineup),
        suite=Suite.read(results.suite),
        runtimes=runtimes,
        specs=specs,
        check_plugins=find_check_plugins(workspace.plugins) if criteria.plugins else {},
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        ingest_summary=IngestSummary.read(results.ingest_summary),
        fits=LatestFits.read(results.fits),
        pins=PinnedFits.read(results.pins),
        criteria=criteria,
        shipped=ShippedCriteria.read(results.shipped),
        history=History.read(results.history),
        integrity=LedgerIntegrity.read(results.integrity),
        waivers=Waivers.read(results.waivers),
        training=TrainingRecord.read(results.training),
        fingerprints=FINGERPRINTS.read(results.fingerprints),
        validity=Validity.read(results.validity),
        idle=idle,
        repeats=repeats,
        adverse=adverse,
        risks=risks,
        today=Today.read(results.today).date,
        file_hashes={workspace.label(path): hash_file(path) for path in hashed_files},
    )


def _hashed_files(workspace: WorkspaceFolder) -> list[Path]:
    """Return the files whose hashes identify the evidence under every version of the gate's rules.

    The hash of simgate's source is not among them, so a refactor alone makes no new decision.
    """
    results = workspace.results
    return [
        results.input_files,
        results.integrity,
        results.waivers,
        results.training,
        results.fingerprints,
        results.lineup,
        results.suite,
        results.episodes,
        results.trials,
        results.incidents,
        results.ingest_summary,
        results.fits,
        results.pins,
        results.criteria,
        results.validity,
    ]
