"""Time simgate's episode loop against Isaac Lab's own step loop, on one scene in one process.

What a step costs depends on its contacts. So the bare loop starts from the same states as the episodes, and replays
their actions. It runs no policy, and only its steps are timed.
"""

import json
import time
import traceback
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO, Any

from simgate.engines.catalogue import open_env
from simgate.engines.task_code import describe_user_error
from simgate.errors import SimgateError
from simgate.policies.base import Policy
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.monitors import EpisodeError
from simgate.system.devices import Array
from simgate.tasks.waves import plan_waves
from simgate.workers.shard import Shard, encode_result

_WARM_UP_TICKS = 4
_MAX_ROUNDS = 5
_ENOUGH_S = 60.0
"""No further round starts once the rounds have taken this long."""


@dataclass(frozen=True)
class _LoopRun:
    """One run of a shard through simgate's loop."""

    duration_s: float
    episode_steps: int
    actions_by_wave: list[list[Array]]
    """What Isaac Lab's `step` got at each tick of each wave."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Time the shard that is the question, for a caller in another interpreter."""
    shard = Shard.decode(question)
    try:
        spec = shard.policies[0].spec
        policy = load_policy(spec)
        episodes = [replace(episode, takes_instruction=spec.takes_instruction) for episode in shard.episodes]
        shard = replace(shard, episodes=episodes)
        with closing(open_env(shard.task, shard.engine, shard.batch_size, shard.structure(shard.episodes[0]))) as env:
            answer = time_both_loops(env, policy, shard)
    except Exception as error:
        traceback.print_exc()
        answer = {"error": describe_user_error(error)}
    answers.write(json.dumps(answer) + "\n")


def time_both_loops(wave_env: Any, policy: Policy, shard: Shard) -> dict[str, Any]:
    """Time the two loops in turn, and return the fields of a `Speed`. Each loop's best round counts."""
    warm_up_s = min(_WARM_UP_TICKS * wave_env.spec.period_s, wave_env.spec.time_limit_s)
    shortened = [replace(episode, draw=replace(episode.draw, time_limit_s=warm_up_s)) for episode in shard.episodes]
    warm_up = _run_loop(wave_env, policy, replace(shard, episodes=shortened))
    _bare_steps_per_s(wave_env, shard, warm_up)

    loop_rates = []
    bare_rates = []
    deadline_s = time.perf_counter() + _ENOUGH_S
    for _ in range(_MAX_ROUNDS):
        run = _run_loop(wave_env, policy, shard)
        loop_rates.append(run.episode_steps / run.duration_s)
        bare_rates.append(_bare_steps_per_s(wave_env, shard, run))
        if time.perf_counter() > deadline_s:
            break

    return {
        "device": str(wave_env.env.device),
        "physics": _physics_name(wave_env.env),
        "batch": wave_env.size,
        "steps_per_s": max(loop_rates),
        "bare_steps_per_s": max(bare_rates),
        "idle_share": 1 - run.episode_steps / _slot_steps(wave_env, run),
    }


def _run_loop(wave_env: Any, policy: Policy, shard: Shard) -> _LoopRun:
    """Run the episodes as a worker does, up to encoding their results, and keep the actions."""
    env = wave_env.env
    original_step = env.step
    actions_by_wave: list[list[Array]] = []

    def start_wave(episodes: object) -> None:
        actions_by_wave.append([])

    def keep_actions_and_step(actions: Array) -> Any:
        actions_by_wave[-1].append(actions.clone())
        return original_step(actions)

    episode_steps = 0
    env.step = keep_actions_and_step
    try:
        started_s = _now_s(env)
        results = run_episodes(wave_env, [policy], shard.episodes, shard.cell, shard.recording, on_start=start_wave)
        for episode_id, result in results:
            if isinstance(result, EpisodeError):
                raise SimgateError(f"An episode ended in an error: {result.error.rstrip('.')}.")
            encode_result(episode_id, result)
            episode_steps += round(result.duration_s / wave_env.spec.period_s)
        duration_s = _now_s(env) - started_s
    finally:
        env.step = original_step
    if not episode_steps:
        raise SimgateError("Every episode ended before its first step, so there is nothing to time.")
    return _LoopRun(duration_s, episode_steps, actions_by_wave)


def _bare_steps_per_s(wave_env: Any, shard: Shard, run: _LoopRun) -> float:
    """Replay each wave's actions from its start, with Isaac Lab resetting and drawing in its own way."""
    env = wave_env.env
    draws = [episode.draw for episode in shard.episodes]
    waves = plan_waves(wave_env, [draw.seed for draw in draws])
    duration_s = 0.0
    for wave, wave_actions in zip(waves, run.actions_by_wave, strict=True):
        wave_env.lay_out(wave.layout_slots, wave.layout_seeds)
        wave_env.reset(wave.slots, [draws[position] for position in wave.episodes])
        with wave_env.bare():
            started_s = _now_s(env)
            for actions in wave_actions:
                env.step(actions)
            duration_s += _now_s(env) - started_s
    return _slot_steps(wave_env, run) / duration_s


def _slot_steps(wave_env: Any, run: _LoopRun) -> int:
    """Count the steps of all slots, whether or not an episode ran in them."""
    return int(wave_env.size) * sum(map(len, run.actions_by_wave))


def _now_s(env: Any) -> float:
    """Return the time once the GPU has finished the work in all its streams, since Warp and PhysX have their own."""
    import torch

    if str(env.device).startswith("cuda"):
        torch.cuda.synchronize(env.device)
    return time.perf_counter()


def _physics_name(env: Any) -> str:
    """Name the back end that steps the scene. Before Isaac Lab 3 there is only PhysX."""
    manager = getattr(env.sim, "physics_manager", None)
    if manager is None:
        return "PhysX"
    # Isaac Lab keeps either the class, or its path as MODULE:NAME.
    name = manager.rpartition(":")[2] if isinstance(manager, str) else manager.__name__
    return str(name).removesuffix("Manager")
