"""Logs of the benchmark's arm, which plain MuJoCo code writes with noisy sensors and a model that is a little off."""

import shutil

import numpy as np
import pytest
from plain_fleet.episode import run_episode
from plain_fleet.robots import CARRY_ARM, Arm

from simgate.diagnosis.diagnose import diagnose
from simgate.diagnosis.request import ReplayRequest, encode
from simgate.search.candidate_causes import distinct_causes, plausible_causes
from simgate.search.default_causes import largest_sensor_errors
from simgate.search.log_fit import replay_request
from simgate.search.signature import AttemptSignals
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command


@pytest.fixture(scope="session")
def arm_workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("arm")
    command(root, "init", ".", "--empty")
    shutil.copytree(CARRY_ARM / "task", root / "tasks" / Arm.task)
    return WorkspaceFolder(root)


@pytest.fixture
def arm_task(arm_workspace):
    return tasks_of(arm_workspace)[Arm.task]


@pytest.fixture
def log_of(tmp_path):
    """Provide a function that runs the arm under a hidden cause, and returns some ticks of its log."""

    def call(cause, ticks=slice(0, 130), seed=5):
        episode = run_episode(Arm(tmp_path), cause, seed)
        signals = {name: np.array([tick[name] for tick in episode.ticks[ticks]]) for name in episode.ticks[0]}
        return AttemptSignals(signals, is_whole=not ticks.start)

    return call


@pytest.fixture
def diagnosed(arm_workspace, arm_task):
    """Provide a function that diagnoses a log, among all of the task's plausible faults or only the named ones."""

    def call(log, *faults):
        causes = plausible_causes(arm_task, arm_workspace.settings.expand, largest_sensor_errors(log.signals))
        causes = [cause for cause in distinct_causes(causes, arm_task.spec) if not faults or cause.spec.name in faults]
        request = ReplayRequest.decode(encode(replay_request(arm_task, log, causes)).encode())
        with np.errstate(invalid="ignore", over="ignore"):
            return diagnose(request, on_progress=print, show_life=lambda: None)

    return call
