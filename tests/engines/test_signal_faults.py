"""Each fault on a signal, and each fault with an onset, has its effect, on each engine."""

from dataclasses import dataclass

import numpy as np
import pytest

from simgate.zoo.ur3.expert import Expert
from tests.support.episodes import play

PERIOD_S = 0.05


class Watched:
    """Passes all on to the real environments, and notes what they gave and got."""

    def __init__(self, envs):
        self._envs, self.truth, self.applied, self.measured = envs, [], [], []

    def __getattr__(self, name):
        return getattr(self._envs, name)

    def read(self, slots):
        frame = self._envs.read(slots)
        self.truth.append(frame.observations["tool_pos"].copy())
        self.measured.append(frame.measurements)
        return frame

    def step(self, slots, actions):
        self.applied.append(actions.copy())
        self._envs.step(slots, actions)


@dataclass
class Run:
    """Each is (ticks, episodes, width)."""

    truth: np.ndarray
    seen: np.ndarray
    sent: np.ndarray
    applied: np.ndarray
    force_n: np.ndarray


def wander(envs, faults, seconds=1.5):
    """The tool circles in the air and the gripper works, the same way whatever the policy sees."""
    watched, seen, sent = Watched(envs), [], []

    def act(observations):
        phase = 0.4 * len(seen) + 1
        seen.append(observations["tool_pos"].copy())
        sent.append(np.tile([0.4 * np.cos(phase), 0.4 * np.sin(phase), 0.1, 0, np.sin(phase)], (len(seen[-1]), 1)))
        return sent[-1]

    outcomes = play(watched, act, faults, time_limit_s=seconds)
    assert {outcome.duration_s for outcome in outcomes} == {seconds}
    forces = [measured.force_n for measured in watched.measured]
    return Run(*map(np.array, (watched.truth[:-1], seen, sent, watched.applied, forces)))


def on_tool(name, **values):
    return {name: {"target": "tool_pos", **values}}


def test_noise_has_its_standard_deviation(envs):
    run = wander(envs, on_tool("sensor_noise", std=0.01))
    assert np.std(run.seen - run.truth) == pytest.approx(0.01, rel=0.1)
    assert (run.applied == run.sent).all()


def test_a_bias_has_its_size_and_a_direction_for_each_episode(envs):
    run = wander(envs, on_tool("sensor_bias", size=0.02))
    error = run.seen - run.truth
    assert np.linalg.norm(error, axis=2) == pytest.approx(0.02)
    assert np.ptp(error, axis=0).max() < 1e-9 < 0.01 < np.ptp(error, axis=1).min()


def test_a_drift_grows_from_its_onset(envs):
    run = wander(envs, on_tool("calibration_drift", per_s=0.01, onset_s=0.5))
    expected = 0.01 * np.maximum(np.arange(30) * PERIOD_S - 0.5, 0)
    assert np.linalg.norm(run.seen - run.truth, axis=2)[:, 0] == pytest.approx(expected, abs=1e-9)


def test_quantisation_gives_the_nearest_step(envs):
    run = wander(envs, on_tool("quantisation", step=0.02))
    assert run.seen / 0.02 == pytest.approx(np.round(run.truth / 0.02))


def test_a_frozen_value_stands_for_its_duration_while_the_arm_moves_on(envs):
    run = wander(envs, on_tool("sensor_frozen", onset_s=0.5, duration_s=0.4))
    assert (run.seen[10:18] == run.truth[10]).all() and np.abs(run.seen[17] - run.truth[17]).max() > 0.01
    assert (run.seen[:10] == run.truth[:10]).all() and (run.seen[18:] == run.truth[18:]).all()


@pytest.mark.parametrize("name", ["sensor_dropout", "lost_commands"])
def test_a_lost_value_is_the_last_one_that_came(envs, name):
    values = {"share": 0.4, "seconds": 0.1}
    run = wander(envs, on_tool(name, **values) if name == "sensor_dropout" else {name: values})
    given, got = (run.truth, run.seen) if name == "sensor_dropout" else (run.sent, run.applied)
    stale = (got != given).any(axis=2)[1:]
    assert stale.mean() == pytest.approx(0.4, abs=0.13) and (got[1:][stale] == got[:-1][stale]).all()


def test_a_late_observation_is_an_earlier_truth(envs):
    run = wander(envs, on_tool("observation_latency", seconds=0.15))
    assert (run.seen[3:] == run.truth[:-3]).all() and (run.seen[:3] == run.truth[0]).all()


def test_late_commands_move_the_arm_late(envs):
    on_time, late = wander(envs, {}), wander(envs, {"command_latency": {"seconds": 0.15}})
    assert (late.applied[3:] == late.sent[:-3]).all()
    assert np.diff(late.truth, axis=0)[3:, :, :2] == pytest.approx(
        np.diff(on_time.truth, axis=0)[:-3, :, :2], abs=0.003
    )


@pytest.mark.parametrize("seconds", [0.02, 0.13])
def test_a_delay_between_two_ticks_blends_their_commands(envs, seconds):
    run, ticks = wander(envs, {"command_latency": {"seconds": seconds}}), np.arange(30)
    assert run.applied[3:, 0, 0] == pytest.approx(np.interp(ticks - seconds / PERIOD_S, ticks, run.sent[:, 0, 0])[3:])


def test_a_late_gripper_leaves_the_arm_on_time(envs):
    run = wander(envs, {"gripper_delay": {"seconds": 0.2}})
    assert (run.applied[4:, :, 4] == run.sent[:-4, :, 4]).all() and (run.applied[:4, :, 4] == -1).all()
    assert (run.applied[..., :4] == run.sent[..., :4]).all()


def test_jitter_spreads_the_delay_evenly_up_to_its_limit(envs):
    run = wander(envs, {"jitter": {"seconds": 0.1}})
    turned = (run.sent[3:, :, 0] + 1j * run.sent[3:, :, 1]) / (run.applied[3:, :, 0] + 1j * run.applied[3:, :, 1])
    delay_s = np.angle(turned) / 0.4 * PERIOD_S
    assert np.quantile(delay_s, [0, 0.5, 1]) == pytest.approx([0, 0.05, 0.1], abs=0.012)


def test_a_physical_fault_begins_and_ends_on_time_and_leaves_no_trace(envs):
    weights_kg = wander(envs, {"payload": {"mass_kg": 2.0, "onset_s": 0.5, "duration_s": 0.5}}).force_n / 9.81
    for tick, mass_kg in {9: 0.25, 19: 2.0, 30: 0.25}.items():
        assert weights_kg[tick] == pytest.approx(mass_kg, rel=0.05)


def test_a_slip_in_mid_carry_drops_a_part_that_was_lifted(envs):
    heavy = {"payload": {"mass_kg": 0.7}}
    assert all(outcome.success for outcome in play(envs, Expert(), heavy))
    slipped = play(envs, Expert(), heavy | {"slip": {"coefficient": 0.05, "onset_s": 0.1}})
    assert all(outcome.drops and outcome.progress >= 0.5 for outcome in slipped)
