"""The faults that only a walking robot can have are told from their nearest rivals, in the T1's logs."""

import numpy as np
import pytest
from causes import Bench
from plain_fleet.cases import load_cases
from plain_fleet.episode import run_episode
from plain_fleet.robots import T1

from simgate.diagnosis.diagnose import diagnose
from simgate.search.candidate_causes import plausible_causes
from simgate.search.log_fit import replay_request
from simgate.search.signature import AttemptSignals
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

pytestmark = pytest.mark.slow

CASES = {case.name: case for half in load_cases().values() for case in half}
EXHAUSTIVE = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, public_data):
    folder = tmp_path_factory.mktemp("humanoid")
    Bench(folder, public_data / "policies", torch_python=folder).make_workspace("t1", folder / "workspace")
    return WorkspaceFolder(folder / "workspace")


@pytest.mark.parametrize(
    ("name", "rival", "values"),
    [
        ("t1-snagged-foot", "push", {"onset_s": 2.6, "duration_s": 0.8}),
        pytest.param("t1-slippery-patch", "friction", {}, marks=EXHAUSTIVE),
        pytest.param("t1-stairs", "slope", {"rise_m": 0.04, "start_m": 1.8}, marks=EXHAUSTIVE),
        pytest.param("t1-shifted-battery", "push", {"onset_s": 2.8}, marks=EXHAUSTIVE),
        pytest.param("t1-overheating-hip", "actuator_saturation", {}, marks=EXHAUSTIVE),
    ],
)
def test_the_true_fault_beats_its_nearest_rival(workspace, public_data, name, rival, values):
    case = CASES[name]
    [answer] = case.answers
    ticks = run_episode(T1(public_data / "policies"), case.cause, case.seed, case.speed_m_s).ticks
    log = AttemptSignals({signal: np.array([tick[signal] for tick in ticks]) for signal in ticks[0]}, is_whole=True)
    task = tasks_of(workspace)[T1.task]
    causes = plausible_causes(task, workspace.settings.expand)
    request = replay_request(task, log, [cause for cause in causes if cause.spec.name in (answer.fault, rival)])
    diagnosis = diagnose(request, on_progress=print, show_life=lambda: None)

    [fault] = diagnosis.best.faults
    assert (diagnosis.finding, fault.name, fault.target) == ("fits", answer.fault, answer.target)
    assert {key: fault.values[key] for key in values} == pytest.approx(values, rel=0.15)
    assert diagnosis.parameters == ({"speed_m_s": case.speed_m_s} if case.speed_m_s else {})
