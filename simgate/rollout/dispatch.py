"""Cut episodes into shards, have them run here or on a cluster, and retry those that end in an error."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from simgate.engines import opengl
from simgate.engines.catalogue import ENGINES
from simgate.errors import InputError
from simgate.faults.base import Structure
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.variants import VARIANT
from simgate.policies.base import PolicyError
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.servers.hosting import HOSTED_SERVERS
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode, RecordingOptions, captures_images
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.runtime import Runtime
from simgate.rollout.served_model import ServedModel, confirmed_results
from simgate.rollout.serving import server_addresses
from simgate.tasks.registry import Task, tasks_of
from simgate.workers.backlog import QueuedShard
from simgate.workers.cluster import Cluster, RemoteWorkerSlot
from simgate.workers.pool import WorkerPool, borrow_pool
from simgate.workers.shard import Shard, ShardPolicy
from simgate.workers.slots import DISPOSABLE_SCENE, LocalWorkerSlot, WorkerSlotFactory
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import RolloutSettings


def dispatch_episodes(
    episodes: Sequence[Episode],
    runtime: Runtime,
    settings: RolloutSettings,
    workspace: WorkspaceFolder,
    recording: RecordingOptions = "",
    expert: Checkpoint | None = None,
    reseed_globals: bool = False,
) -> Generator[EpisodeResult, None, None]:
    """Run episodes of one task, and yield each one's index and final result as it ends.

    An error is retried up to `settings.retries` times, unless it is the policy's own crash. The store is neither read
    nor written.

    `expert` labels each state, for a capture. `reseed_globals` gives the global random generators an unpredictable
    seed at each tick, which shows up any code that draws from them.
    """
    if runtime.engine == IMPORTED:
        raise InputError("The episodes of this task are imported, so simgate cannot run or replay one.")
    for checkpoint in _with_expert(_distinct_checkpoints(episodes), expert):
        _check_can_run(checkpoint, runtime, workspace, recording)

    waiting = list(range(len(episodes)))
    if runtime.engine == "isaaclab":
        refused = _refuse_mujoco_faults(episodes, workspace)
        waiting = [index for index in waiting if index not in refused]
        yield from refused.items()

    with borrow_pool() as pool:
        dispatcher = _Dispatcher(pool, runtime, settings, workspace, recording, expert, reseed_globals=reseed_globals)
        for attempt in range(settings.retries + 1):
            may_retry = attempt < settings.retries
            groups = _group_episodes(episodes, waiting, is_retry=attempt > 0)
            waiting = []
            for group in groups:
                for index, result in dispatcher.run(group):
                    if may_retry and isinstance(result, EpisodeError) and not result.crash_outcome:
                        waiting.append(index)
                    else:
                        yield index, result


def _distinct_checkpoints(episodes: Iterable[Episode]) -> list[Checkpoint]:
    by_sha256 = {episode.checkpoint.sha256: episode.checkpoint for episode in episodes}
    return list(by_sha256.values())


def _with_expert(checkpoints: list[Checkpoint], expert: Checkpoint | None) -> list[Checkpoint]:
    return [*checkpoints, expert] if expert else checkpoints


def _check_can_run(
    checkpoint: Checkpoint, runtime: Runtime, workspace: WorkspaceFolder, recording: RecordingOptions
) -> None:
    """Raise before any worker starts if the checkpoint's images cannot be rendered."""
    if runtime.engine == "mujoco":
        renders = captures_images(recording) or runtime.shows_images_to(checkpoint)
        if renders and not workspace.cluster:
            opengl.checked_backend()  # This raises if the machine has no OpenGL.


def _refuse_mujoco_faults(episodes: Sequence[Episode], workspace: WorkspaceFolder) -> dict[int, EpisodeError]:
    """Return an error, by index, for each episode that has a fault which only MuJoCo can apply."""
    catalogue = tasks_of(workspace).plugins.faults
    errors = {}
    for index, episode in enumerate(episodes):
        names = [fault.name for fault in episode.draw.faults if issubclass(catalogue[fault.name], MujocoFault)]
        if names:
            errors[index] = EpisodeError(f"the fault {names[0]} runs only on MuJoCo")
    return errors


def _group_episodes(episodes: Sequence[Episode], indices: list[int], is_retry: bool) -> list[dict[int, Episode]]:
    """Divide the episodes at these indices into groups that run one after the other.

    At first all local checkpoints share a group, and each served checkpoint has its own. In a retry every checkpoint
    has its own, so that one which kills its worker takes no other along. A group whose server is up goes first.
    """
    groups: dict[str, dict[int, Episode]] = defaultdict(dict)
    for index in sorted(indices):
        checkpoint = episodes[index].checkpoint
        name = checkpoint.sha256 if is_retry or checkpoint.manifest.server else ""
        groups[name][index] = episodes[index]
    return [groups[name] for name in sorted(groups, key=lambda name: not HOSTED_SERVERS.is_up(name))]


@dataclass(frozen=True)
class _Dispatcher:
    """Sends groups of episodes to the pool, with the options of one call to `dispatch_episodes`."""

    pool: WorkerPool
    runtime: Runtime
    settings: RolloutSettings
    workspace: WorkspaceFolder
    recording: RecordingOptions
    expert: Checkpoint | None
    reseed_globals: bool

    def run(self, episodes: dict[int, Episode]) -> Iterable[EpisodeResult]:
        """Run the episodes once. Each result comes with the episode's key in `episodes`."""
        engine = ENGINES[self.runtime.engine]
        checkpoints = _distinct_checkpoints(episodes.values())
        all_checkpoints = _with_expert(checkpoints, self.expert)
        try:
            models = {
                checkpoint.sha256: ServedModel(self.workspace, checkpoint, self.runtime)
                for checkpoint in all_checkpoints
                if checkpoint.manifest.server
            }
        except PolicyError as error:
            return [(index, EpisodeError(f"the policy did not load: {error}")) for index in episodes]
        policies = [
            shard_policy(checkpoint, self.workspace, models.get(checkpoint.sha256)) for checkpoint in all_checkpoints
        ]

        policy_indices = {checkpoint.sha256: index for index, checkpoint in enumerate(checkpoints)}
        queued_episodes = [
            QueuedEpisode(index, policy_indices[episode.checkpoint.sha256], episode.draw)
            for index, episode in episodes.items()
        ]
        task = tasks_of(self.workspace)[checkpoints[0].task]
        whole_shard = Shard(
            task=task.source,
            builds=task.spec.builds,
            engine=engine.name,
            batch_size=self.settings.batch or engine.default_batch(self.runtime.device),
            policies=policies,
            episodes=queued_episodes,
            cell=self.runtime.cell_rules,
            recording=self.recording,
            expert=len(checkpoints) if self.expert else None,
            reseed_globals=self.reseed_globals,
        )

        open_worker_slot, capacity = self._worker_slots(task)
        worker_slot_count = min(self.pool.max_worker_slots or self.settings.workers or capacity, len(episodes))
        results = self.pool.run(
            _split_shard(whole_shard, worker_slot_count),
            reuse_key=self._reuse_key(task),
            open_worker_slot=open_worker_slot,
            worker_slot_count=worker_slot_count,
            stall_s=self.settings.stall_s,
            can_wait=self._shares_workers and not any(map(self._may_fill_a_gpu, checkpoints)),
        )
        return confirmed_results(results, episodes, list(models.values())) if models else results

    @property
    def _shares_workers(self) -> bool:
        """Whether a worker may go from task to task. A node is checked for one task, and Isaac Lab has one scene."""
        return not self.workspace.cluster and not ENGINES[self.runtime.engine].slow_start

    def _may_fill_a_gpu(self, checkpoint: Checkpoint) -> bool:
        """Return whether the workers load a policy that uses images, which may leave no room for a second copy."""
        return not checkpoint.manifest.server and self.runtime.shows_images_to(checkpoint)

    def _reuse_key(self, task: Task) -> Hashable:
        """Return what must be the same for the workers of one call to serve the next."""
        code = (task.python, task.source.loaded_code) if self._shares_workers else task.name
        return (self.workspace.root, self.runtime.engine, code)

    def _worker_slots(self, task: Task) -> tuple[WorkerSlotFactory, int]:
        """Return a function that opens a worker slot, here or on the cluster, and how many slots there is room for."""
        workspace = self.workspace
        engine = ENGINES[self.runtime.engine]
        log = workspace.log("rollout")
        if not workspace.cluster:
            return partial(LocalWorkerSlot, task.python, log, self.settings.scenes), engine.default_workers()
        cluster = Cluster(workspace)
        expected = self.runtime.versions | {"device": self.runtime.device}
        open_worker_slot = partial(RemoteWorkerSlot, cluster, engine, task, expected)
        return open_worker_slot, max(cluster.capacity(engine), 1)


def _split_shard(shard: Shard, worker_slot_count: int) -> list[QueuedShard]:
    """Give the episodes to the worker slots in turn, so that each gets the same mix of long and short ones.

    Where a scene is slow to build, each structure has shards of its own. A probe's scene is used only once, so it goes
    first and is not retained.
    """
    is_slow_to_build = ENGINES[shard.engine].slow_start
    by_structure: dict[Structure, list[QueuedEpisode]] = defaultdict(list)
    for episode in shard.episodes:
        structure = shard.structure(episode) if is_slow_to_build else ()
        by_structure[structure].append(episode)

    queued = []
    for structure in sorted(by_structure, key=lambda structure: (not _is_probe(structure), structure)):
        episodes = by_structure[structure]
        scene = DISPOSABLE_SCENE if _is_probe(structure) else repr(structure)
        if shard.task.kind == "isaaclab":
            shares = _deal_by_seed(episodes, worker_slot_count)
        else:
            shares = [episodes[first::worker_slot_count] for first in range(worker_slot_count)]
        queued += [QueuedShard(replace(shard, episodes=share), scene) for share in shares if share]
    return queued


def _deal_by_seed(episodes: list[QueuedEpisode], share_count: int) -> list[list[QueuedEpisode]]:
    """Deal the episodes out so that those of one seed stay together, since a task may need their waves paired."""
    ranks = {seed: rank for rank, seed in enumerate(sorted({episode.draw.seed for episode in episodes}))}
    shares: list[list[QueuedEpisode]] = [[] for _ in range(share_count)]
    for episode in episodes:
        shares[ranks[episode.draw.seed] % share_count].append(episode)
    return shares


def _is_probe(structure: Structure) -> bool:
    return VARIANT in dict(structure)


def shard_policy(checkpoint: Checkpoint, workspace: WorkspaceFolder, model: ServedModel | None = None) -> ShardPolicy:
    """Return how a worker loads the checkpoint. A served one uses the replicas of `model`, or else all of its own."""
    addresses = model.addresses if model else server_addresses(checkpoint, workspace)
    return ShardPolicy(checkpoint.policy_spec(workspace, addresses), checkpoint.content_sha256)
