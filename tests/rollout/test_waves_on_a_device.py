"""The loop that runs waves on torch tensors gives what the loop on NumPy gives.

MuJoCo repeats bit for bit, so both loops run the same MuJoCo scene. For the first it is dressed as a `WaveEnv`.
"""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from simgate.engines.catalogue import open_env
from simgate.faults import variants
from simgate.faults.base import SignalFault
from simgate.faults.catalogue import FAULTS, structure_of
from simgate.metrics.declared import TRACKING_ERROR, Metric
from simgate.rollout.loop import traces
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.loop.safety import CellRules
from simgate.scenarios.draws import draw_episode
from simgate.system.devices import to_host
from simgate.tasks.batched_env import Measurements
from simgate.tasks.source import TaskSource
from simgate.workspace.settings import GateSettings
from tests.support.devices import engine_device
from tests.support.episodes import EXPERT, RASH, Scripted, scenario
from tests.support.reference_episodes import UR3_FAULTS
from tests.support.workspaces import TASK

pytestmark = pytest.mark.isaac  # Only that environment has torch.
SIZE = 8


class AsWaves:
    """A `BatchedEnv` as a `WaveEnv` whose arrays are tensors."""

    pairs_waves = False

    def __init__(self, envs):
        self._envs = envs
        self._all_slots = np.arange(envs.size)
        self.spec = envs.spec
        self.size = envs.size
        self.device = engine_device()
        self.slot_variants = np.zeros(envs.size, int)
        self.change = envs.change
        self.close = envs.close

    def variants_of(self, seeds):
        return np.zeros(len(seeds), int)

    def lay_out(self, slots, seeds):
        pass

    def stop(self, slots):
        pass

    def reset(self, slots, draws):
        self._envs.reset(self._all_slots, [draws[0]] * self.size)
        self._envs.reset(slots, draws)

    def step(self, sent, applied):
        self._envs.step(self._all_slots, to_host(applied))

    def read(self, slots):
        tick = self._envs.read(self._all_slots)
        loads = self._tensors(tick.loads())
        return replace(
            tick,
            observations=self._tensors(tick.observations),
            truth=self._tensors(tick.truth or {}),
            measurements=Measurements(**self._tensors(vars(tick.measurements))),
            state=self.device.from_host(tick.state),
            metrics=self._tensors(tick.metrics),
            loads=lambda: loads,
        )

    def _tensors(self, arrays):
        return {name: self.device.from_host(values) for name, values in arrays.items()}


def run_both_ways(fault_sets, cell=None, variant="", time_limit_s=None, **spec_changes):
    """Run an episode of each of two policies for each set of faults. Return the results on NumPy, and on torch."""
    queue = []
    for seed, faults in enumerate(fault_sets):
        draw = replace(draw_episode(scenario(faults).fault_specs, seed, time_limit_s), variant=variant)
        queue += [QueuedEpisode(2 * seed + policy, policy, draw) for policy in range(2)]
    policies = [Scripted(EXPERT), Scripted(RASH)]
    with closing(open_env(TaskSource(TASK), "mujoco", SIZE, structure_of(queue[0].draw, False))) as envs:
        envs.spec = replace(envs.spec, **spec_changes)
        return [dict(run_episodes(env, policies, queue, cell, "all")) for env in (envs, AsWaves(envs))]


def assert_alike(on_numpy, on_torch):
    assert on_torch.keys() == on_numpy.keys()
    for index, expected in on_numpy.items():
        outcome = on_torch[index]
        assert outcome.trace.keys() == expected.trace.keys()
        for name, values in expected.trace.items():
            np.testing.assert_allclose(outcome.trace[name], values, rtol=1e-7, atol=1e-7, err_msg=f"{index}: {name}")
        # The digest of the last state would differ in a last bit that the two libraries round differently.
        for name, value in vars(expected).items():
            if value is None or name == "seen_modes":
                assert getattr(outcome, name) == value, (index, name)
            elif name not in ("trace", "final_state"):
                assert getattr(outcome, name) == pytest.approx(value, rel=1e-7, abs=1e-7), (index, name)


def test_each_signal_fault_acts_alike_alone_and_all_together():
    faults = {name: UR3_FAULTS[name] for name, fault in FAULTS.items() if issubclass(fault, SignalFault)}
    on_numpy, on_torch = run_both_ways([{}, faults, *({name: values} for name, values in faults.items())])
    assert_alike(on_numpy, on_torch)
    assert {outcome.success for outcome in on_torch.values()} == {True, False}


def test_faults_that_begin_grow_and_end_in_mid_episode_act_alike():
    never_reached = {"sensor_bias": {"size": 0.1, "onset_s": 3.9, "after": "lift"}}
    fault_sets = [{name: UR3_FAULTS[name]} for name in ("push", "slip", "thermal_fade")]
    on_numpy, on_torch = run_both_ways([*fault_sets, never_reached])
    assert_alike(on_numpy, on_torch)
    assert any(outcome.drops for outcome in on_torch.values())
    assert any(outcome.unreached_faults for outcome in on_torch.values())


def test_the_safety_layer_and_the_monitors_of_a_person_act_alike():
    everywhere = [[[-2, 2], [-2, 2], [0, 0.1]]]
    cell = CellRules(0.3, 0.15, everywhere, speed_limit_m_s=0.3, force_limit_n=20, stale_s=0.1, distance_m=0.1)
    person = {"person": UR3_FAULTS["person"]}
    frozen = {"sensor_frozen": UR3_FAULTS["sensor_frozen"]}
    on_numpy, on_torch = run_both_ways([person, person, person | frozen], cell)
    assert_alike(on_numpy, on_torch)
    for name in ("safety_stops", "keep_out_entries", "speed_near_person_m_s"):
        assert any(getattr(outcome, name) for outcome in on_torch.values()), name


def test_each_reduction_of_a_metric_and_the_noise_probe_give_the_same():
    compared = {"ready_made": TRACKING_ERROR, "actual": "tool_pos", "target": "part_pos"}
    reductions = ("mean", "rms", "max", "min", "last", "sum", "integral")
    metrics = {name: Metric(unit="m", better="lower", reduce=name, low=0, high=99, **compared) for name in reductions}
    on_numpy, on_torch = run_both_ways([{}, {}], variant=variants.NOISE, time_limit_s=0.5, metrics=metrics)
    assert_alike(on_numpy, on_torch)
    assert len(set(on_torch[0].metrics.values())) >= 6
    trace = on_torch[0].trace
    assert not np.array_equal(trace["tool_pos"], trace["true.tool_pos"][:-1])


def test_a_policy_that_fails_in_some_episodes_loses_only_those():
    def fails_on_the_left(observations):
        actions = EXPERT(observations)
        is_low = observations["tool_pos"][:, 2] < start_height_m - 0.01
        if (is_low & (observations["part_pos"][:, 1] > far_y)).any():
            raise ValueError("too far left")
        actions[is_low & (observations["part_pos"][:, 0] > far_x)] = np.nan
        return actions

    queue = [QueuedEpisode(seed, 0, draw_episode([], seed, 0.4)) for seed in range(12)]
    with closing(open_env(TaskSource(TASK), "mujoco", SIZE)) as envs:
        envs.reset(np.arange(SIZE), [episode.draw for episode in queue[:SIZE]])
        at_start = envs.read(np.arange(SIZE)).observations
        far_x, far_y, _ = np.quantile(at_start["part_pos"], 0.7, axis=0)
        start_height_m = at_start["tool_pos"][:, 2].min()
        on_numpy, on_torch = (
            dict(run_episodes(env, [Scripted(fails_on_the_left)], queue)) for env in (envs, AsWaves(envs))
        )
    assert on_torch == on_numpy
    messages = {getattr(result, "error", "none") for result in on_torch.values()}
    assert len(messages) == 3, messages


def test_a_wave_too_large_to_record_keeps_every_outcome_and_the_whole_traces_of_its_first_slots(monkeypatch):
    monkeypatch.setattr(traces, "_affordable_slots", lambda spec: 3)
    retention = traces.TraceRetention(GateSettings().violation_limits, sample=1.0)
    fault_specs = scenario({"sensor_noise": UR3_FAULTS["sensor_noise"]}).fault_specs
    queue = [QueuedEpisode(seed, 0, draw_episode(fault_specs, seed, 0.1 + 0.1 * seed)) for seed in range(SIZE)]
    with closing(open_env(TaskSource(TASK), "mujoco", SIZE)) as envs:
        on_numpy = dict(run_episodes(envs, [Scripted(EXPERT)], queue, recording=retention))
        on_torch = dict(run_episodes(AsWaves(envs), [Scripted(EXPERT)], queue, recording=retention))
    assert [hasattr(on_torch[seed], "trace") for seed in range(SIZE)] == [True] * 3 + [False] * 5
    assert [on_torch[seed].duration_s for seed in range(SIZE)] == [on_numpy[seed].duration_s for seed in range(SIZE)]
    assert_alike({seed: on_numpy[seed] for seed in range(3)}, {seed: on_torch[seed] for seed in range(3)})
