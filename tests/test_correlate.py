import csv

import pytest
from made_evidence import episodes, evidence, judge, trials
from support import scenario

HEADER = "task,policy,real_success,sim_success\n"
TABLE = HEADER + "".join(f"lift,p{i},0.{i}5,0.{i + 1}\n" for i in range(1, 7))


@pytest.fixture
def correlate(tmp_path, monkeypatch, simgate):
    monkeypatch.chdir(tmp_path)

    def call(data):
        (tmp_path / "pairs.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
        return simgate("correlate", "pairs.csv")

    return call


def test_the_published_figures_of_simpler_are_reproduced(public_data, correlate):
    tasks = {
        found["task"]: found for found in correlate((public_data / "paired" / "simpler.csv").read_bytes())["tasks"]
    }
    expected = list(csv.DictReader((public_data / "paired" / "simpler_expected.csv").read_text().splitlines()))
    columns = {
        "n": "n_points",
        "mmrv": "mmrv",
        "pearson": "pearson_scipy",
        "spearman": "spearman_scipy",
        "kendall": "kendall_tau_b_scipy",
    }
    assert len(expected) == len(tasks) == 9
    for row in expected:
        assert [tasks[row["task"]][key] for key in columns] == pytest.approx(
            [float(row[c]) for c in columns.values()], abs=1e-6
        )
    levels = [found["level"] for found in tasks.values()]
    assert levels == ["gate", "smoke-test", "gate", "smoke-test", "gate", *["unknown"] * 4]


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_answer(correlate):
    clean = correlate(TABLE).json
    assert clean["tasks"][0]["gap"] == pytest.approx(0.05)
    european = "Results\n\n" + TABLE.replace(",", ";").replace(".", ",").replace("real_success", "Real Success")
    assert correlate(european.replace("\n", "\r\n").encode("utf-16")).json == clean
    assert correlate(HEADER + "".join(f"lift,p{i},{i}5%,{i + 1}0 %\n" for i in range(1, 7))).json == clean


def test_what_is_undefined_is_null_with_a_reason(correlate):
    [found] = correlate(HEADER + "".join(f"lift,p{i},1,0.{i}\n" for i in range(6)))["tasks"]
    assert (found["pearson"], found["spearman"], found["level"]) == (None, None, "smoke-test")
    assert "same rate on hardware" in found["undefined"]["pearson"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (TABLE + "lift,p9,85,0.5\n", "row 8: real_success is 85"),
        (TABLE + "lift,p9,,0.5\n", "row 8: real_success is empty"),
        (TABLE + "lift,p9,good,0.5\n", "'good' is not a number"),
        (TABLE + "lift,p1,0.9,0.9\n", "rows 2 and 8"),
        ("task,policy,real\nlift,a,1\n", "lacks real_success, sim_success"),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(correlate, text, complaint):
    answer = correlate(text)
    assert answer.status == 2 and complaint in answer["error"]


def test_only_held_out_trials_of_mirrored_strata_are_compared():
    real = (
        trials("new", 20)
        + trials("new", 0, 50, stratum="unmirrored")
        + trials("new", 0, 50, batch=2, split="calibration")
    )
    [found] = evidence(real=real).validity.tasks
    [point] = [point for point in found.points if point.policy == "new"]
    assert (found.level, point.real, point.real_trials) == ("gate", 1.0, 20)


def test_a_checkpoint_that_skipped_a_stratum_is_left_out_with_the_reason():
    library = [
        scenario(name="nominal", mirrors="nominal"),
        scenario({"payload": {"mass_kg": 1}}, "heavy", mirrors="Heavy part"),
    ]
    sim = episodes("new", "heavy", 100, failures=50, use="correlation")
    [found] = evidence(
        sim=sim, real=trials("new", 90) + trials("new", 0, 10, "heavy-part"), library=library
    ).validity.tasks
    assert [(point.real, point.sim) for point in found.points] == [(0.5, 0.75)]
    assert (found.level, found.left_out["a"]) == ("unknown", "it has no held-out trial in heavy-part")


def test_errors_in_the_compared_episodes_leave_the_level_in_doubt():
    broken = episodes("old") + episodes("old", count=100, errors=1, use="correlation")
    assert judge(baseline=broken, real=trials("new", 60) + trials("old", 20))[1]["simulator"] == "insufficient"
