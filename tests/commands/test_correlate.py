"""`simgate correlate` compares simulated with real results from a table."""

import csv

import pytest

from tests.support.workspaces import write_files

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


def test_a_table_of_scores_is_compared_under_its_own_name(simgate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(
        tmp_path,
        {"t.csv": "task,policy,real_iou,sim_iou\n" + "".join(f"t,p{i},0.{i + 1},0.{i + 3}\n" for i in range(5))},
    )
    answer = simgate("correlate", "t.csv", "--plot", "t.png")
    assert (answer["tasks"][0]["measure"], answer["tasks"][0]["level"]) == ("iou", "gate")
    assert "success" not in answer.err + str(answer.json) and (tmp_path / "t.png").stat().st_size > 10_000


def test_simplers_google_robot_tasks_earn_gate_together_and_its_three_widowx_policies_are_too_few(
    public_data, correlate, simgate
):
    correlate((public_data / "paired" / "simpler.csv").read_bytes())
    answer = simgate("correlate", "pairs.csv", "--family", "google*", "--family", "widowx*", "--plot", "pairs.svg")
    google, widowx = answer["families"]
    assert (google["n"], len(google["tasks"]), google["level"]) == (6, 5, "gate")
    assert google["pearson_lower"] == pytest.approx(0.75, abs=0.02)
    assert (widowx["n"], widowx["level"]) == (3, "unknown")


def test_a_family_that_matches_no_task_is_refused(correlate, simgate):
    correlate(TABLE)
    answer = simgate("correlate", "pairs.csv", "--family", "pick-*")
    assert answer.status == 2
    assert "'pick-*' matches no task. The table has lift." in answer["error"]
