"""Build evidence with chosen counts, for the real gate to judge."""

from datetime import UTC, date, datetime, timedelta
from functools import partial

import polars as pl

from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import IngestSummary
from simgate.gate.adverse import AdverseRecord
from simgate.gate.checks.leaks import FINGERPRINTS, TrainingRecord
from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import decide
from simgate.gate.evidence import GateEvidence
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity
from simgate.gate.risks import RiskEstimates
from simgate.gate.validity.pairing import correlate
from simgate.gate.waivers import Waivers
from simgate.identification.pins import PinnedFits, fleet_range, propose_fits
from simgate.identification.records import QUANTITIES, Estimate, FitTrace, FitWithTraces, JointFit, RobotFit
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup, Lineups
from simgate.policies.manifest import Manifest
from simgate.report.contents import ReportContents
from simgate.rollout.runtime import Runtime
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import build_suite
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace.settings import Settings
from tests.support.episodes import scenario, specs
from tests.support.workspaces import TASK, checkout

TODAY = date(2026, 6, 1)
OTHERS = {"a": 0.2, "b": 0.4, "c": 0.6, "d": 0.8}
"""Older checkpoints, with the rate that each has both in the simulator and on hardware."""
QUIET = dict.fromkeys(
    ("contacts", "near_misses", "keep_out_entries", "safety_stops", "unreached_faults", "task_violations"), 0
)
QUIET |= {"person_force_n": 0.0, "speed_near_person_m_s": 0.0}
"""The monitors of an episode in which nothing happened."""
TRACE = FitTrace(period_s=0.01, command=(0, 1, 1), measured=(0, 0, 1), fitted=(None, 0, 1))


def robot_fit(delay_s, robot="r1"):
    """Return the fit of a robot with one joint that has this delay."""
    estimates = {name: Estimate(value=0.001, low=0, high=0.002) for name in QUANTITIES}
    estimates["delay_s"] = Estimate(value=delay_s, low=delay_s - 0.005, high=delay_s + 0.005)
    return RobotFit(robot=robot, joints=(JointFit(name="elbow", period_s=0.01, **estimates),))


def checkpoint(name):
    """Return a checkpoint that has no files, and whose hash is its name."""
    stated = {
        "units": {"part_pos": "m"},
        "action": {"mode": "delta", "scale": [0.05, 0.05, 0.05, 0.25, 1]},
        "control_hz": 20,
    }
    manifest = Manifest(task=TASK, kind="onnx", entry="policy.onnx", observations=("part_pos",), **stated)
    return Checkpoint(name=name, folder=name, sha256=name, content_sha256=name, manifests=(manifest,))


def episodes(name, where="nominal", count=600, failures=0, drops=0, errors=0, force_n=10.0, use="gate", **monitors):
    """Return rows for the checkpoint `name` in the scenario `where`. Failures and drops come first, and errors last."""
    labels = {"task": TASK, "scenario": where, "checkpoint": name, "checkpoint_sha256": name, "use": use}
    first_seed = 10_000 * sum(where.encode())
    rows = []
    for index in range(count):
        row = labels | {"key": f"{name}/{where}/{use}/{index}", "index": index, "seed": first_seed + index}
        if index >= count - errors:
            row["error"] = "it raised"
        else:
            row |= QUIET
            row |= {"success": index >= failures, "drops": int(index < drops), "peak_force_n": force_n}
            row |= monitors
        rows.append(row)
    return rows


def trials(name, successes, failures=0, stratum="nominal", days_old=1, batch=1, **others):
    """Return rows of held-out trials of the checkpoint `name`, each on a robot of its own. Successes come first."""
    time = datetime(TODAY.year, TODAY.month, TODAY.day, tzinfo=UTC) - timedelta(days=days_old)
    labels = {"task": TASK, "checkpoint_sha256": name, "stratum": stratum, "split": "holdout", "origin": "real"}
    return [
        {
            **labels,
            "id": f"{name}/{stratum}/{batch}/{i:04}",
            "success": i < successes,
            "time": time,
            "batch": batch,
            "robot": f"{stratum}/{batch}/{i}",
            **others,
        }
        for i in range(successes + failures)
    ]


def evidence(
    sim=None,
    real=None,
    baseline=None,
    library=None,
    incidents=(),
    trusted=True,
    origin="real",
    fits=(),
    pins=(),
    lost=None,
    growth=None,
    stop_early=False,
    earlier=(),
    hazards=(),
    episode_budget=None,
    **intake,
):
    """Return all that the gate reads: by default a perfect candidate `new`, and no baseline.

    `sim` and `baseline` are rows from `episodes`, and `real` from `trials`. With `trusted`, the `OTHERS` raise the
    simulator to the level `gate`. Any other keyword is a field of the ingest summary.
    """
    settings = Settings(suite={"stop_early": stop_early, "episode_budget": episode_budget})
    others = OTHERS if trusted else {}
    sim = (episodes("new") if sim is None else sim) + episodes("new", count=100, use="correlation")
    real = trials("new", 20 if trusted else 60, origin=origin) if real is None else list(real)
    for name, rate in others.items():
        sim += episodes(name, count=100, failures=round(100 * (1 - rate)), use="correlation")
        real += trials(name, round(20 * rate), round(20 * (1 - rate)), origin=origin)

    names = ["new", *others]
    if baseline:
        names.append("old")
    everyone = tuple(map(checkpoint, names))
    lineup = Lineup(
        candidate=everyone[0], baseline=everyone[-1] if baseline else None, checkpoints=everyone, lost_baseline=lost
    )
    library = [scenario(name="nominal", mirrors="nominal")] if library is None else library
    suite = build_suite(
        specs(),
        library,
        INCIDENTS.of(incidents),
        [TASK],
        (),
        settings.suite,
        partial(fleet_range, PinnedFits()),
        growth,
        hazards,
    )

    episode_table = pl.concat([EPISODES.of(sim), EPISODES.of(baseline or [])])
    trial_table = TRIALS.of(real)
    tasks_with_baseline = [TASK] if baseline else []
    empty = dict.fromkeys(("receipts", "quarantine", "doubts", "unmatched", "refused", "ignored"), ())
    return GateEvidence(
        specs=specs(),
        check_plugins={},
        lineups=Lineups(tasks=(lineup,), checkpoints=everyone),
        suite=suite,
        runtimes={TASK: Runtime(engine="mujoco", device="cpu", repeats="exact", versions={})},
        episodes=episode_table,
        trials=trial_table,
        ingest_summary=IngestSummary(**{"files": 0, "quarantined": 0, **empty, **intake}),
        fits=propose_fits([FitWithTraces(fit=fit, traces=(TRACE,)) for fit in fits], PinnedFits(fits=pins)),
        pins=PinnedFits(fits=pins),
        criteria=AcceptanceCriteria.of(tasks_of(checkout()), suite, settings, trial_table, [TASK], tasks_with_baseline),
        shipped=ShippedCriteria(),
        history=History(decisions=tuple(decision.as_earlier() for decision in earlier)),
        integrity=LedgerIntegrity(),
        waivers=Waivers(),
        training=TrainingRecord(),
        fingerprints=FINGERPRINTS.of(),
        validity=correlate(suite, [lineup], episode_table, trial_table, settings),
        idle=EPISODES.of(),
        repeats=RepeatSamples(),
        adverse=AdverseRecord(),
        risks=RiskEstimates(),
        today=TODAY,
        file_hashes={"made": hash_value([len(episode_table), trial_table["id"].to_list()])},
    )


def decided(rules=None, **keys):
    """Return the decision on `evidence(**keys)`. `rules` are settings under gate.trials."""
    return decide(evidence(**keys), Settings(gate={"trials": rules or {}}).gate)


def judge(**keys):
    """Return the verdict, and the status of each check that does not pass."""
    decision = decided(**keys)
    unpassed = [check for check in decision.checks if check.status not in ("pass", "not_applicable")]
    return decision.verdict, {check.name: check.status for check in unpassed}


def contents(rules=None, before=None, curves=(), **keys):
    """Return what the report's pages are made from."""
    gate_evidence = evidence(**keys)
    shared = ("lineups", "suite", "episodes", "trials", "fits", "pins", "validity", "history")
    return ReportContents(
        specs=specs(),
        decision=decide(gate_evidence, Settings(gate={"trials": rules or {}}).gate),
        incidents=INCIDENTS.of(keys.get("incidents", ())),
        task_history=before,
        curves=curves,
        criteria=gate_evidence.criteria,
        ingest_summary=gate_evidence.ingest_summary,
        **{name: getattr(gate_evidence, name) for name in shared},
    )
