"""Read the gate's evidence from the files that the earlier stages have written."""

from simgate.fleet.records import TRIALS
from simgate.fleet.summary import IngestSummary
from simgate.gate.adverse import AdverseRecord
from simgate.gate.checks.leaks import MARKS, TrainingRecord
from simgate.gate.checks.plugins import find_check_plugins
from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import GateEvidence, Today
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity
from simgate.gate.upgrades import GATE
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


def build_standard(workspace: WorkspaceFolder) -> AcceptanceCriteria:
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
    """The hash of simgate's source is none of the inputs, so a refactor alone makes no new decision."""
    results = workspace.results
    inputs = (
        results.sources,
        results.soundness,
        results.waivers,
        results.training,
        results.marks,
        results.lineup,
        results.suite,
        results.episodes,
        results.trials,
        results.incidents,
        results.intake,
        results.fits,
        results.pins,
        results.standard,
        results.validity,
    )
    standard = AcceptanceCriteria.read(results.standard)
    has_controls = standard.behaviour[GATE] > 1  # A restored decision of the first release lacks these files.
    controls = (results.idle, results.repeats) if has_controls else ()
    specs = tasks_of(workspace).specs
    runtimes = {task: runtime.with_facts(task, specs) for task, runtime in Runtimes.read(results.runtime).tasks.items()}
    return GateEvidence(
        idle=EPISODES.read(results.idle) if has_controls else EPISODES.of(),
        repeats=RepeatSamples.read(results.repeats) if has_controls else RepeatSamples(),
        adverse=AdverseRecord.read(results.adverse) if has_controls else AdverseRecord(),
        lineups=Lineups.read(results.lineup),
        suite=Suite.read(results.suite),
        runtimes=runtimes,
        specs=specs,
        own_checks=find_check_plugins(workspace.plugins) if standard.plugins else {},
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        intake=IngestSummary.read(results.intake),
        fits=LatestFits.read(results.fits),
        pins=PinnedFits.read(results.pins),
        standard=standard,
        shipped=ShippedCriteria.read(results.shipped),
        history=History.read(results.history),
        soundness=LedgerIntegrity.read(results.soundness),
        waivers=Waivers.read(results.waivers),
        training=TrainingRecord.read(results.training),
        marks=MARKS.read(results.marks),
        validity=Validity.read(results.validity),
        today=Today.read(results.today).date,
        sha256={workspace.label(path): hash_file(path) for path in (*inputs, *controls)},
    )
