"""A model that is swapped behind a server is noticed: between runs, during one, among replicas and at `approve`."""

import hashlib
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from simgate.gate.checks.served import ask_served_model, check_served_models
from simgate.gate.waivers import Waivers
from simgate.policies.checkpoints import read_checkpoints
from simgate.policies.servers.fixed_requests import FixedRequests
from simgate.rollout.runtime import find_runtime
from simgate.rollout.served_model import with_fingerprints
from simgate.rollout.store import EpisodeStore
from tests.support.commands import commit
from tests.support.pole_team import TASK, Team, blocking, reason, rows
from tests.support.threaded_servers import openpi_server
from tests.support.workspaces import UNILLUSTRATED, write_files


class Model:
    """A policy for the aisle that samples noise. Its `gain` stands for its weights."""

    def __init__(self, noise=0.02):
        self.gain = 0.5
        self.noise = noise
        self.episode_requests = 0
        self.swap_after = None
        self._rng = np.random.default_rng(0)

    def __call__(self, request):
        goal = request["goal"]
        if np.abs(goal).max() > 1:  # No fixed request has a goal that far off.
            self.episode_requests += 1
            if self.episode_requests == self.swap_after:
                self.gain = -0.5
        return np.tanh(self.gain * 30 * goal) + self.noise * self._rng.normal(size=(10, 2))


@pytest.fixture
def serve(workspace):
    """Return a function that serves models as the replicas of the checkpoint `vla`."""
    with ExitStack() as servers:

        def start(*models):
            addresses = [servers.enter_context(openpi_server(model)) for model in models]
            manifest = {"task": "aisle-crossing", "kind": "openpi", "observations": ["goal"], "sha256": "ab" * 32}
            scenario = {"id": "short", "task": "aisle-crossing", "time_limit_s": 0.5}
            manifest["server"] = {"address": addresses}
            write_files(workspace.root, {"checkpoints/vla/manifest.yaml": manifest, "scenarios/short.yaml": scenario})

        yield start


def roll_out(simgate):
    return simgate("rollout", "--episodes", 3, "--workers", 1)


def stored_count(workspace):
    return len(EpisodeStore(workspace.episodes).load(folder.name for folder in workspace.episodes.glob("*/")))


def test_the_stored_episodes_of_one_model_never_count_for_another(workspace, simgate, serve):
    model = Model()
    serve(model)
    assert (roll_out(simgate)["errors"], model.episode_requests) == (0, 3)

    model.gain = -0.5
    swapped = roll_out(simgate)
    assert swapped["errors"] == 3 and "answers as another model" in str(swapped["commonest_errors"])
    model.gain = 0.5
    assert (roll_out(simgate)["errors"], model.episode_requests) == (0, 3)

    model.gain = -0.5
    shutil.rmtree(workspace.state / "served")
    assert (roll_out(simgate)["errors"], model.episode_requests) == (0, 6)


def test_no_episode_is_kept_from_a_rollout_during_which_the_model_changed(workspace, simgate, serve):
    model = Model()
    model.swap_after = 2
    serve(model)
    answer = roll_out(simgate)
    assert (answer["errors"], model.episode_requests, stored_count(workspace)) == (3, 3, 0)


def test_replicas_with_different_models_run_nothing(simgate, serve):
    first, second = Model(), Model()
    second.gain = 0.1
    serve(first, second)
    assert "answer as different models" in str(roll_out(simgate)["commonest_errors"])
    assert first.episode_requests == second.episode_requests == 0


def refuses_fixed_requests(request):
    if np.abs(request["goal"]).max() <= 1:
        raise ValueError("no goal is that near")
    return np.zeros((10, 2))


@pytest.mark.parametrize(
    ("model", "status"), [(Model(), "info"), (Model(noise=30), "warn"), (refuses_fixed_requests, "warn")]
)
def test_the_gate_says_when_the_answers_cannot_tell_a_model(workspace, serve, model, status):
    serve(model)
    [checkpoint] = read_checkpoints(workspace)
    runtime = with_fingerprints(workspace, find_runtime(workspace, checkpoint.task), [checkpoint])
    answers = ask_served_model(workspace, checkpoint, runtime)
    [check] = check_served_models([answers], {checkpoint.task: runtime}, Waivers())
    assert (check.status, "too noisy" in check.reason) == (status, status == "warn")


def test_the_fixed_requests_never_change():
    requests = FixedRequests({"state": (3,), "rgb": (9, 12, 3), "depth": (4, 4)}, ["go", "stop"])
    arrays = [requests.observation(7, name, ticks_ago) for name in requests.shapes for ticks_ago in (0, 15)]
    assert [(array.dtype, array.shape) for array in arrays[::2]] == [("f8", (3,)), ("u1", (9, 12, 3)), ("f8", (4, 4))]
    assert hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16] == "706870e524c94ea8"
    assert requests.observation(7, "instruction", 0) == "stop"


class Balancer:
    """A policy that balances the pole with either of two sets of weights, which answer some requests differently."""

    def __init__(self):
        self.weights = [0.1, 0.5, 8, 2]

    def __call__(self, request):
        return [[int(request["state"] @ self.weights > 0)]]


@pytest.mark.slow
def test_a_swapped_model_neither_ships_nor_is_approved_until_a_person_signs_for_it(workspace, simgate):
    model = Balancer()
    team = Team(workspace.root, simgate)
    team.set(gate__probes__episodes=0, suite__correlation_episodes=4, rollout__workers=1, **UNILLUSTRATED)
    with openpi_server(model) as address:
        manifest = {"task": "pole", "kind": "openpi", "observations": ["state"], "sha256": "ab" * 32}
        manifest["server"] = {"address": address}
        nominal = {"id": "nominal", "task": "pole", "mirrors": "nominal"}
        team.write({"tasks/pole.yaml": TASK | {"time_limit_s": 0.4}, "scenarios/nominal.yaml": nominal})
        team.write({"checkpoints/balance/manifest.yaml": manifest, "inbox/trials.csv": rows(60)})
        shipped = team.run()
        assert shipped.verdict == "ship" and "answers as its fingerprint says" in reason(shipped, "served")
        assert team.run().id == shipped.id

        model.weights = [-6, 0.5, 8, 2]
        assert "The model behind balance has changed" in simgate("approve", shipped.id, "--by", "Safety")["error"]
        assert simgate("audit", "reproduce", shipped.id, "--no-rerun").status == 0

        shutil.rmtree(workspace.state / "served")  # The decision has the fingerprint too, as on another machine.
        swapped = team.run()
        assert blocking(swapped)["served"] == "insufficient" and "another model" in reason(swapped, "served")

        [change] = [check.waiver for check in swapped.checks if check.kind == "served"]
        assert simgate("waive", change, "--by", "Safety", "--reason", "It is a new driver.").status == 0
        commit(workspace.root)
        accepted = team.run()
        assert accepted.verdict == "ship" and "Safety accepted that" in reason(accepted, "served-anew")
        assert accepted.digest != shipped.digest

        model.weights = [0.1, 0.5, 8, 2]
        assert blocking(team.run())["served"] == "insufficient"
        model.weights = [-6, 0.5, 8, 2]
        assert team.run().verdict == "ship"

    approved = simgate("approve", "last", "--by", "Safety")
    assert approved.status == 0 and "was not checked" in approved.err
