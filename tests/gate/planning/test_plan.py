"""A plan says which trials to run, and its sheet binds the team to them."""

import csv
import itertools
import json
import shutil

import numpy as np
import pytest
from scipy import stats

from simgate.fleet.store import FleetStore
from simgate.gate.checks.trials import TrialChecks
from simgate.gate.planning.forecast import Forecast
from simgate.gate.planning.simulator import plan_validation
from simgate.gate.sheets import trial_id
from simgate.gate.starts import start_id
from simgate.gate.trial_series import TrialSeries, in_judging_order
from simgate.gate.validity.assessment import assess_task
from simgate.gate.validity.records import SimRealPoint, StratumResult
from simgate.rollout.table import EPISODES
from simgate.system.hashing import random_stream
from simgate.tasks.zoo import zoo_task
from simgate.workspace.settings import CorrelationSettings, GateSettings, TrialSettings
from tests.support.commands import command
from tests.support.gate_evidence import decided, episodes, evidence, trials
from tests.support.paths import EXAMPLE
from tests.support.workspaces import TASK, UNILLUSTRATED, copy_checkpoints, set_params, write_files, write_scenario


def test_only_the_first_starts_are_judged_so_that_nobody_picks_the_easy_ones():
    paired = [row | {"seed": row["index"] << 20} for row in episodes("new", count=1060, use="paired")]

    def status(starts, sim=paired):
        real = [
            row | {"start_id": start_id(start << 20)}
            for row, start in zip(trials("new", len(starts)), starts, strict=True)
        ]
        decision = decided({"bounds": "sim-assisted"}, sim=episodes("new") + sim, real=real)
        return next(check.status for check in decision.checks if check.name == "trials")

    assert [status(starts) for starts in (range(20), range(1, 41), [0] * 20)] == [
        "pass",
        "insufficient",
        "insufficient",
    ]
    assert status(range(20), [*paired[:-100], *(row | {"success": None} for row in paired[-100:])]) == "insufficient"


def sheet_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_plan_leads_from_insufficient_to_ship(workspace, simgate, prefect_url):
    root = workspace.root
    assert "Run `simgate run` first" in simgate("plan")["error"]
    copy_checkpoints(root, "robust")
    shutil.copy(EXAMPLE / "scenarios" / "heavy-part.yaml", root / "scenarios")
    write_scenario(root, "nominal", mirrors="nominal")
    rules = {"gate__trials__bounds": "sim-assisted", "gate__trials__assist_episodes": 100, "gate__probes__episodes": 4}
    rules["gate__trials__session_correlation"] = 0
    set_params(root, suite__correlation_episodes=20, gate__trials__per_stratum_without_sim=30, **rules, **UNILLUSTRATED)
    assert command(root, "run", PREFECT_API_URL=prefect_url).status == 11

    planned = command(root, "plan")
    [task], rows = planned["tasks"], sheet_rows(planned["sheet"])
    assert [(one["checkpoint"], one["stratum"], one["trials"]) for one in task["steps"]] == [
        ("robust", "heavy-part", 30),
        ("robust", "nominal", 30),
    ]
    assert 10 < sum(a["stratum"] != b["stratum"] for a, b in itertools.pairwise(rows)) < 50
    assert all(("payload on part: mass_kg" in row["start with"]) == (row["stratum"] == "heavy-part") for row in rows)
    assert simgate("plan")["sheet"] == planned["sheet"]
    # With no pair to go by, it is the exact test's power.
    assumed = simgate("plan", "--assume", 0.9)["tasks"][0]["chance"]["passes"]
    assert assumed == pytest.approx(stats.binom.sf(53, 60, 0.9), abs=0.1)

    # The sheet's start is that of the episode which the trial is paired with.
    paired = EPISODES.read(workspace.results.episodes).filter(use="paired")
    episode = next(one for one in paired.iter_rows(named=True) if start_id(one["seed"]) == rows[0]["start_id"])
    start = json.loads(rows[0]["start part_pos (m)"].replace(" ", ","))
    assert start == pytest.approx(first_sight(episode["seed"]), abs=1e-3)

    def hand_in(done, blank=()):
        with (root / "inbox" / "sheet.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(row | {"success": "yes" * (i < done and i not in blank)} for i, row in enumerate(rows))
        return simgate("ingest", "inbox/sheet.csv")

    assert (hand_in(0).status, hand_in(25, blank=[3])["quarantined"], hand_in(25)["trials"]["total"]) == (0, 1, 25)
    assert [row["start_id"] for row in sheet_rows(simgate("plan")["sheet"])] == [row["start_id"] for row in rows[25:]]
    assert "is there already" in simgate("plan", "--out", "inbox/sheet.csv")["error"]
    assert hand_in(60)["trials"]["total"] == 60
    shipped = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (shipped.status, shipped["attempts"]["reruns"]) == (0, 1) and "worth_trials" in shipped.check("trials")[
        "numbers"
    ]
    assert simgate("plan")["sheet"] is None


def planned(successes, failures=0, first=1, **keys):
    rows = trials("new", successes, failures, **keys)
    return [row | {"ref": trial_id("abc123", TrialSettings(), 20, number)} for number, row in enumerate(rows, first)]


def test_a_sheet_binds_its_count_and_shows_its_deleted_rows():
    more = trials("new", 100, batch=2)
    assert decided({"per_stratum": 60}, real=planned(20) + more).verdict == "ship"
    assert "no second look" in decided({"per_stratum": 60}, real=planned(18, 2) + more).checks[0].reason
    gapped = decided(real=planned(10) + planned(10, first=13, batch=2))
    assert (gapped.verdict, gapped.checks[0].name) == (
        "insufficient",
        "sheet/abc123",
    ) and "(011, 012)" in gapped.checks[0].reason


def test_a_sheet_still_binds_its_count_when_the_gate_is_run_again():
    real = planned(18, 2) + trials("new", 100, batch=2)
    first = decided({"per_stratum": 60}, real=real)
    for per_stratum in (60, 59):
        again = decided({"per_stratum": per_stratum}, real=real + trials("new", 1, batch=3), earlier=[first])
        assert again.verdict == "insufficient"
        assert "no second look" in again.checks[0].reason


def test_a_revised_trial_keeps_its_place_and_a_copied_sheet_counts_once(workspace, simgate):
    copy_checkpoints(workspace.root, "robust")

    def take(name, *rows):
        write_files(workspace.root, {name: "trial,checkpoint,success,revision,start_id,robot\n" + "\n".join(rows)})
        return simgate("ingest", name)

    first = [f"{n},robust,{n % 2},1,start-{n},r1" for n in range(6)]
    take("a.csv", *first)
    take("b.csv", *(f"{n},robust,1,1,start-{n},r1" for n in range(6, 12)))
    before = in_judging_order(FleetStore(workspace.fleet).trials())["ref"].to_list()
    assert take("c.csv", *(f"{n},robust,0,2,start-{n},r1" for n in (0, 2, 4)))["trials"]["total"] == 12
    assert in_judging_order(FleetStore(workspace.fleet).trials())["ref"].to_list() == before
    copied = take("a (1).csv", *(row.replace("r1", "cell-2") for row in first))
    assert (copied["trials"]["total"], copied["quarantined"]) == (12, 6)


def test_a_level_does_not_rest_on_a_trial_or_two():
    baseline = episodes("old") + episodes("old", count=100, use="correlation")
    found = [evidence(baseline=baseline, real=trials("new", 20) + trials("old", n)).validity.tasks[0] for n in (9, 10)]
    assert [one.left_out for one in found] == [{"old": "it has 9 trials, and needs 10"}, {}]


def first_sight(seed):
    return zoo_task(TASK).setup(random_stream(seed, "start"), {}).poses["part"][:3]


def forecast(successes, failures, **rules):
    values = np.array([1.0] * successes + [0.0] * failures)
    series = TrialSeries(values, np.ones(len(values), dtype=bool), np.full(len(values), -1), np.arange(len(values)))
    return Forecast(TrialChecks(GateSettings(trials=rules), True), {"success": {"nominal": series}}, {})


def test_the_chance_that_trials_settle_it_is_the_beta_binomials():
    """It takes 54 of 60 to pass."""
    found = forecast(28, 2, per_stratum=60).chance(60)
    assert found.passes == pytest.approx(stats.betabinom.sf(25, 30, 28.5, 2.5), abs=0.06)
    assert forecast(52, 8, per_stratum=60).chance(60).settles == 0
    clear, close = (forecast(*counts, bounds="anytime").find_sufficient_count(30, 200) for counts in ((29, 1), (25, 5)))
    assert clear.passes >= 0.9 and clear.per_stratum < close.per_stratum == 200


def test_a_plan_says_which_other_checkpoints_would_validate_the_simulator():
    rates = {"a": 0.1, "b": 0.3, "c": 0.5, "d": 0.52, "e": 0.7, "f": 1.0}

    def planned(rates, tried=("a", "c")):
        cells = [
            StratumResult(
                checkpoint=name,
                stratum="nominal",
                sim=(100 * rate, 100),
                real=(20 * rate, 20) if name in tried else (0, 0),
            )
            for name, rate in rates.items()
        ]
        points = [SimRealPoint(policy=name, real=rates[name], sim=rates[name]) for name in tried]
        return plan_validation(assess_task("t", points, CorrelationSettings(), cells), 20, CorrelationSettings())

    (others, spread), (_, alike) = planned(rates), planned({name: 0.5 + rate / 20 for name, rate in rates.items()})
    assert others == {name: ["nominal"] for name in "bef"} and spread > 0.5 > 0.2 > alike
    assert planned({"a": 0.1, "c": 0.5}) == ({}, 0.0)
