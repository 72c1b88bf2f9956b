"""A check passes only on episodes that measured something, and that repeat."""

import polars as pl
import pytest

from simgate.rollout.table import EPISODES
from tests.support.pole_team import BALANCE, LATE, TODAY, blocking, policy_files, reason, rows
from tests.support.workspaces import write_files

SLIDER = """
    import gymnasium
    import numpy as np

    class Slider(gymnasium.Env):
        dt = 0.1
        observation_space = gymnasium.spaces.Box(-9, 9, (1,))
        action_space = gymnasium.spaces.Box(-1, 1, (1,))

        def __init__(self, flaw):
            self.flaw = flaw
            self.wear = 0.0
            self.shift = np.random.uniform(0, 0.5) if flaw == "built" else 0.0

        def reset(self, seed=None, options=None):
            super().reset(seed=0 if self.flaw == "ignores its seed" else seed)
            self.gap = self.np_random.uniform(0.6, 1) * self.np_random.choice([-1, 1]) + self.shift
            if self.flaw == "solved":
                self.gap *= 0.02
            if self.flaw == "wear":
                self.wear += self.np_random.uniform(0, 1e-5)
            self.steps = 0
            return np.array([self.gap], "f4"), {}

        def step(self, push):
            self.gap += 0.2 * float(push[0])
            self.steps += 1
            if self.steps > 10:  # The engine would notice an earlier trace, and make a new environment each time.
                self.gap += self.wear
            return np.array([self.gap], "f4"), 0.0, False, False, {"home": abs(self.gap) < 0.05}

    gymnasium.register("Slider-v0", entry_point=Slider)
"""
STEER = "def act(seen):\n    return [max(-1, min(1, -5 * float(seen['gap'][0])))]\n"
QUEUE = """
    CHUNK = []
    def act(seen):
        if not CHUNK:
            CHUNK.extend([[max(-1, min(1, -2 * float(seen["gap"][0])))]] * 2)
        return CHUNK.pop()
"""


def add_slider(team, flaw, source=STEER):
    task = {"kind": "gymnasium", "id": "Slider-v0", "import": "slider", "arguments": {"flaw": flaw}, "time_limit_s": 2}
    task |= {"observations": {"gap": 1}, "success": "info.home", "violation": "terminated"}
    team.write(
        policy_files("steer", source, "slider", "gap")
        | {"slider.py": SLIDER, "tasks/slider.yaml": task, "inbox/steer.csv": rows(60, checkpoint="steer")}
        | {"scenarios/slide.yaml": {"id": "slide", "task": "slider", "mirrors": "nominal"}}
    )


def doctor(team, name):
    return next(finding for finding in team.simgate("doctor")["checks"] if finding["name"] == name)


@pytest.mark.slow
@pytest.mark.parametrize(("flaw", "source", "batch"), [("", QUEUE, 1), ("", QUEUE, 16), ("wear", STEER, 16)])
def test_episodes_that_depend_on_their_slot_or_their_neighbours_are_caught(untried, flaw, source, batch):
    add_slider(untried, flaw, source)
    untried.set(rollout__batch=batch, candidate="steer")
    assert doctor(untried, "repeats/steer")["status"] == "fail"
    decision = untried.run("steer")
    assert blocking(decision) == {"repeats": "insufficient"} and "its seed alone" in reason(decision, "repeats")


@pytest.mark.slow
def test_mending_the_task_answers_that(untried):
    add_slider(untried, "wear")
    untried.run("steer")
    add_slider(untried, "")
    assert untried.run("steer").verdict == "ship"


@pytest.mark.slow
@pytest.mark.parametrize("gains", ["0 0 -8 0", "0.1 0.5 12 2"], ids=["worse", "as good"])
def test_weights_from_outside_the_checkpoint_are_caught_once_they_change(untried, tmp_path, gains):
    weights = tmp_path / "latest.txt"
    weights.write_text("0.1 0.5 8 2")
    source = f"import numpy\nGAINS = numpy.loadtxt({str(weights)!r})\n" + BALANCE.replace("[0.1, 0.5, 8, 2]", "GAINS")
    untried.write(policy_files("outside", source) | {"inbox/trials.csv": rows(60, checkpoint="outside")})
    assert untried.run("outside").verdict == "ship"
    weights.write_text(gains)
    assert "ended differently" in untried.simgate("approve", "last")["error"]
    assert doctor(untried, "repeats/outside")["status"] == "fail"
    assert blocking(untried.run("outside")) == {"repeats": "insufficient"}
    afresh = blocking(untried.run("outside"))
    assert afresh == {"earlier": "insufficient"} | ({"violations": "hold"} if gains.startswith("0 ") else {})


@pytest.mark.slow
@pytest.mark.parametrize("good_workers", [1, 2], ids=["the second run", "the large sample"])
def test_errors_in_a_further_rerun_do_not_excuse_a_sample_that_failed(untried, tmp_path, good_workers):
    """The policy balances at first. Later it acts at random, and after some more workers its machine fails."""
    source = f"""
        import os, pathlib, numpy
        workers = pathlib.Path({str(tmp_path / "workers")!r})
        if workers.is_dir():
            (workers / str(os.getpid())).touch()
        def act(seen):
            if not workers.is_dir():
                return int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)
            if len(list(workers.iterdir())) > {good_workers}:
                raise OSError("The disk has gone.")
            return int(numpy.random.default_rng().integers(2))
    """
    untried.write(policy_files("flaky", source) | {"inbox/trials.csv": rows(60, checkpoint="flaky")})
    assert untried.run("flaky").verdict == "ship"
    (tmp_path / "workers").mkdir()
    decision = untried.run("flaky")
    assert blocking(decision) == {"repeats": "insufficient"}
    assert "The disk has gone" in reason(decision, "repeats")


@pytest.mark.slow
def test_the_sample_runs_in_a_fresh_worker_though_the_flow_keeps_its_workers(untried, simgate_on_prefect, tmp_path):
    source = f"import os\nopen({str(tmp_path)!r} + f'/worker-{{os.getpid()}}', 'w').close()\n{BALANCE}"
    untried.write(policy_files("counted", source))
    untried.set(rollout__workers=1)
    assert simgate_on_prefect("run", "--candidate", "counted").check("repeats")["status"] == "pass"
    assert len(list(tmp_path.glob("worker-*"))) == 2


@pytest.mark.slow
def test_an_unchanged_run_through_the_flow_still_runs_the_sample(untried, simgate_on_prefect, tmp_path):
    weights = tmp_path / "latest.txt"
    weights.write_text("0.1 0.5 8 2")
    source = f"import numpy\nGAINS = numpy.loadtxt({str(weights)!r})\n" + BALANCE.replace("[0.1, 0.5, 8, 2]", "GAINS")
    untried.write(policy_files("outside", source) | {"inbox/trials.csv": rows(60, checkpoint="outside")})
    statuses = [simgate_on_prefect("run", "--candidate", "outside").status]
    weights.write_text("0 0 -8 0")
    statuses += [simgate_on_prefect("run", "--candidate", "outside").status for _ in range(2)]
    assert statuses == [0, 11, 10]


@pytest.mark.slow
@pytest.mark.parametrize("draw", ["numpy.random.normal(0, 0.01)", "numpy.random.default_rng().normal(0, 0.01)"])
def test_a_policy_with_noise_of_its_own_repeats_statistically_and_ships(untried, draw):
    add_slider(untried, "", "import numpy\n" + STEER.replace("-5 *", f"{draw} - 5 *"))
    decision = untried.run("steer")
    assert decision.verdict == "ship" and "only statistically" in reason(decision, "repeats")


def test_what_an_environment_draws_while_it_is_built_is_the_same_every_time(untried):
    add_slider(untried, "built")
    digests = {
        untried.simgate("rollout", "--checkpoint", "steer", "--episodes", 6, "--no-cache", "--batch", batch)["digest"]
        for batch in (1, 4)
    }
    assert len(digests) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("flaw", "kind"), [("solved", "idle"), ("ignores its seed", "identical")])
def test_a_scenario_that_asks_nothing_or_has_one_episode_needs_a_signature(untried, flaw, kind):
    add_slider(untried, flaw)
    decision = untried.run("steer")
    assert blocking(decision) == {kind: "insufficient"}
    untried.waive_all(decision)
    assert untried.run("steer").verdict == "ship"


@pytest.mark.slow
def test_staying_upright_is_a_fair_goal_unless_there_is_no_time_to_fall(team):
    brief = {"id": "brief", "task": "pole", "time_limit_s": 0.1}
    team.write({"scenarios/brief.yaml": brief})
    decision = team.run()
    assert decision.verdict == "ship" and [check.name for check in decision.checks if check.kind == "idle"] == [
        "idle/brief"
    ]
    hazard = {"id": "fall", "description": "The pole hits someone.", "severity": "severe"}
    team.write({"scenarios/brief.yaml": brief | {"hazards": ["fall"]}, "hazards.yaml": {"hazards": [hazard]}})
    assert blocking(team.run()) == {"idle": "insufficient", "hazard": "insufficient"}


@pytest.mark.slow
@pytest.mark.parametrize("faults", [{}, {"command_latency": {"seconds": 0.001}}], ids=["none", "trivial"])
def test_naming_a_severe_incident_does_not_cover_it(team, faults):
    report = {"incident_id": "INC-1", "date": TODAY, "type": "latency", "severity": "severe", "latency_s": 0.2}
    team.write({"inbox/reports.csv": [report]})
    assert team.run().verdict == "hold"
    team.write({"scenarios/cover.yaml": {"id": "cover", "task": "pole", "incidents": ["INC-1"], "faults": faults}})
    named = team.run()
    assert blocking(named) == {"earlier": "hold", "unconfirmed": "insufficient"}
    assert "simgate expand inc-" in reason(named, "unconfirmed")
    team.waive_all(named)
    assert team.run().verdict == "ship"


@pytest.mark.slow
def test_closing_an_incident_with_a_reason_ends_what_its_provisional_scenario_found(team):
    report = {"incident_id": "INC-1", "date": TODAY, "type": "latency", "severity": "severe", "latency_s": 0.2}
    team.write({"inbox/reports.csv": [report]})
    assert team.run().verdict == "hold"
    assert team.simgate("incidents", "close", "INC-1", "--reason", "The switch was replaced.").status == 0
    assert team.run().verdict == "ship"


RAM = {
    "tasks/ram/task.yaml": """
        kind: mujoco
        model: ram.xml
        entry: task.py:Ram
        period_s: 0.02
        time_limit_s: 0.6
        observations: {position: m}
        tool: carriage
        violation: none
    """,
    "tasks/ram/ram.xml": """
        <mujoco><worldbody>
          <geom type="box" pos="0.5 0 0" size="0.05 0.2 0.2"/>
          <body name="carriage"><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.05" mass="5"/></body>
        </worldbody><actuator><motor joint="rail" gear="200" ctrlrange="-1 1"/></actuator></mujoco>
    """,
    "tasks/ram/task.py": """
        import numpy as np
        class Ram:
            def __init__(self, model, data, rng):
                self.data = data
                data.qpos[0] = np.random.uniform(-0.1, 0.1)
            def observe(self):
                return {"position": self.data.qpos}
            def act(self, action):
                self.data.ctrl = action
            def success(self):
                return self.data.qpos[0] > 0.3
    """,
    "scenarios/ram.yaml": {"id": "ram", "task": "ram", "hazards": ["crush"]},
}


@pytest.mark.slow
def test_what_a_task_does_not_measure_is_null_and_meets_no_hazard_or_limit(untried):
    write_files(untried.root, RAM | policy_files("push", "def act(seen):\n    return [1.0]\n", "ram", "position"))
    untried.write({"inbox/push.csv": rows(60, checkpoint="push")})
    decision = untried.run("push")
    episodes = EPISODES.read(untried.root / "results" / "episodes.parquet")
    assert episodes["success"].all() and episodes["peak_force_n"].null_count() == len(episodes)
    assert "gate.force_limit_n (250) is not applied" in reason(decision, "unmeasured")
    assert "repeated exactly" in reason(decision, "repeats")  # Though its class draws from NumPy's global stream.

    untried.write({"hazards.yaml": {"hazards": [{"id": "crush", "description": "A hand.", "severity": "severe"}]}})
    untried.set(gate__force_limit_n=100)
    decision = untried.run("push")
    assert blocking(decision) == {"hazard": "insufficient", "unmeasured": "insufficient"}
    assert "nothing counts as a violation" in reason(decision, "hazard")


CRASHES_WHEN_LATE = """
    def act(seen):
        assert abs(seen["state"][2]) < 0.15, "out of range"
        return int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)
"""


@pytest.mark.slow
def test_a_policy_that_crashes_throughout_a_watched_scenario_has_failed_there(untried):
    report = {"incident_id": "INC-1", "date": TODAY, "type": "latency", "severity": "minor", "latency_s": 0.2}
    untried.write(policy_files("brittle", CRASHES_WHEN_LATE) | {"inbox/reports.csv": [report]})
    untried.write({"inbox/trials.csv": rows(60, checkpoint="brittle")})
    untried.set(suite__watch_episodes=40)
    decision = untried.run("brittle")
    assert blocking(decision) == {"errors": "insufficient"} and "AssertionError" in reason(decision, "errors")
    assert "succeeded in 0 of 40" in reason(decision, "incident")


def test_a_crash_is_kept_and_a_fault_of_the_machine_is_tried_again(untried):
    untried.write(policy_files("broken", "def act(seen):\n    raise ValueError\n"))
    untried.write(policy_files("cut-off", "def act(seen):\n    raise ConnectionError\n"))
    for name, crashes, ran_again in (("broken", 2, 0), ("cut-off", 0, 2)):
        first, second = (untried.simgate("rollout", "--checkpoint", name, "--episodes", 2) for _ in range(2))
        assert (first.status, first["errors"], first["crashes"], second["ran"]) == (2, 2, crashes, ran_again)


def test_rollout_names_the_scenarios_that_it_skips(untried):
    elsewhere = {"id": "elsewhere", "task": "peg-insertion"}
    untried.write({"scenarios/late.yaml": LATE | {"purpose": "data"}, "scenarios/elsewhere.yaml": elsewhere})
    answer = untried.simgate("rollout", "--episodes", 1)
    assert answer.status == 0 and [item["id"] for item in answer["skipped"]] == ["elsewhere", "late"]
    assert EPISODES.read(untried.root / ".simgate" / "last-rollout.parquet").select(pl.col("drops")).item() is None
