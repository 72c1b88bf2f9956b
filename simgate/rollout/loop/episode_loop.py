"""Run episodes on any task, engine and policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from simgate.policies.base import Policy
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode, RecordingOptions, RunningEpisodes
from simgate.rollout.loop.in_turn import run_in_turn
from simgate.rollout.loop.in_waves import run_in_waves
from simgate.rollout.loop.safety import CellRules
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.wave_env import WaveEnv
from simgate.workspace.versions import Version

VERSION = Version(1)
"""The version of all that every episode shares, apart from the monitors: seeds and draws, the order and timing of
faults, the safety layer, the probes' variants, and how each kind of policy is run."""


def run_episodes(
    env: BatchedEnv | WaveEnv,
    policies: Sequence[Policy],
    episodes: Iterable[QueuedEpisode],
    cell: CellRules | None = None,
    recording: RecordingOptions = "",
    on_tick: Callable[[], None] = lambda: None,
    expert: Policy | None = None,
    on_start: Callable[[Sequence[QueuedEpisode]], None] = lambda episodes: None,
) -> Iterator[EpisodeResult]:
    """Run the episodes, and yield each one's id and result.

    `expert` labels each state with the action that it would take, for a capture. Its actions never move the robot.
    `on_start` is called with the episodes that are about to start.
    """
    queue = list(episodes)
    gives_instruction = bool(expert) or any(episode.takes_instruction for episode in queue)
    running = RunningEpisodes(env, policies, cell or CellRules(), recording, expert, gives_instruction)
    if isinstance(env, WaveEnv):
        return run_in_waves(env, running, queue, on_start, on_tick)
    return run_in_turn(env, running, queue, on_start, on_tick)
