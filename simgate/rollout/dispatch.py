"""Cut episodes into shards, have them run here or on a cluster, and retry those that end in an error."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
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
from simgate.policies.content import hash_content
from simgate.policies.servers.hosting import HOSTS
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED
from simgate.rollout.loop.capture import CaptureOptions
from simgate.rollout.loop.episode_loop import EpisodeResult, QueuedEpisode, RecordingOptions
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.runtime import Runtime
from simgate.tasks.registry import tasks_of
from simgate.workers.cluster import Cluster, RemoteWorkerSlot
from simgate.workers.pool import QueuedShard, WorkerPool, some_pool
from simgate.workers.slots import LocalWorkerSlot, WorkerSlotFactory
from simgate.workers.worker import Shard
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import RolloutSettings


def dispatch_episodes(
    episodes: Sequence[Episode],
    runtime: Runtime,
    settings: RolloutSettings,
    workspace: WorkspaceFolder,
    detail: RecordingOptions = "",
    expert: Checkpoint | None = None,
    stir: bool = False,
) -> Generator[EpisodeResult, None, None]:
    """Each episode's last result, by its index. They are all of one task. The store is neither read nor written.

    `expert` labels each state, for a capture. `stir` is as a shard has it.
    """
    checkpoints, waiting = (
        {episode.checkpoint.sha256: episode.checkpoint for episode in episodes},
        list(range(len(episodes))),
    )
    if runtime.engine == IMPORTED:
        raise InputError("The episodes of this task are imported, so simgate cannot run or replay one.")
    filmed = isinstance(detail, CaptureOptions) and detail.images
    for checkpoint in filter(None, (*checkpoints.values(), expert)):
        if runtime.engine == "mujoco" and (filmed or runtime.shows_images_to(checkpoint)) and not workspace.cluster:
            opengl.backend()
        if workspace.cluster and checkpoint.manifest.server and checkpoint.manifest.server.command:
            raise InputError(
                f"simgate would serve {checkpoint.name} on loopback, which the Ray cluster cannot reach. "
                "Give its manifest a server's address, or set SIMGATE_RAY=none."
            )
    if runtime.engine == "isaaclab":
        refused = dict(_only_on_mujoco(episodes, workspace))
        waiting = [index for index in waiting if index not in refused]
        yield from refused.items()
    with some_pool() as pool:
        dispatch = _Dispatch(pool, runtime, settings, workspace, detail, expert, stir)
        for attempt in range(settings.retries + 1):
            # A retry gives each checkpoint its own shards, so that one which kills its worker takes no other along.
            groups: dict[str, list[int]] = defaultdict(list)
            for index in sorted(waiting):
                checkpoint = episodes[index].checkpoint
                groups[checkpoint.sha256 if attempt or checkpoint.manifest.server else ""].append(index)
            waiting = []
            for name in sorted(groups, key=lambda name: not HOSTS.is_up(name)):
                for index, result in dispatch.run({index: episodes[index] for index in groups[name]}):
                    if isinstance(result, EpisodeError) and not result.crashed and attempt < settings.retries:
                        waiting.append(index)
                    else:
                        yield index, result


def _only_on_mujoco(episodes: Sequence[Episode], workspace: WorkspaceFolder) -> Iterator[tuple[int, EpisodeError]]:
    catalogue = tasks_of(workspace).plugins.faults
    for index, episode in enumerate(episodes):
        direct = [fault.name for fault in episode.draw.faults if issubclass(catalogue[fault.name], MujocoFault)]
        if direct:
            yield index, EpisodeError(f"the fault {direct[0]} runs only on MuJoCo")


@dataclass(frozen=True)
class _Dispatch:
    pool: WorkerPool
    runtime: Runtime
    settings: RolloutSettings
    workspace: WorkspaceFolder
    detail: RecordingOptions
    expert: Checkpoint | None
    stir: bool

    def run(self, group: dict[int, Episode]) -> Iterator[EpisodeResult]:
        runtime, settings, workspace = self.runtime, self.settings, self.workspace
        engine, checkpoints = (
            ENGINES[runtime.engine],
            {episode.checkpoint.sha256: episode.checkpoint for episode in group.values()},
        )
        try:
            policies = [
                (one.policy_spec(workspace, _ports(one, workspace)), one.content_sha256)
                for one in filter(None, (*checkpoints.values(), self.expert))
            ]
        except PolicyError as error:
            return iter([(index, EpisodeError(f"the policy did not load: {error}")) for index in group])
        places = {sha256: place for place, sha256 in enumerate(checkpoints)}
        task = tasks_of(workspace)[next(iter(checkpoints.values())).task]
        whole = Shard(
            task=task.source,
            builds=task.spec.builds,
            engine=engine.name,
            batch=settings.batch or engine.default_batch(runtime.device),
            policies=policies,
            jobs=[
                QueuedEpisode(index, places[episode.checkpoint.sha256], episode.draw)
                for index, episode in group.items()
            ],
            cell=runtime.rules,
            detail=self.detail,
            expert=len(checkpoints) if self.expert else None,
            stir=self.stir,
        )
        new_seat: WorkerSlotFactory = partial(
            LocalWorkerSlot, workspace.python, workspace.log("rollout"), settings.scenes
        )
        room = engine.default_workers()
        if workspace.cluster:
            cluster, expected = Cluster(workspace), runtime.versions | {"device": runtime.device}
            new_seat = partial(RemoteWorkerSlot, cluster, engine, task.source.is_batched, task, expected)
            room = max(cluster.room(engine), 1)
        seats, kind = min(settings.workers or room, len(group)), (workspace.root, task.source.name, engine.name)
        return self.pool.run(_pieces(whole, seats), kind, new_seat, seats, settings.stall_s)


def _pieces(whole: Shard, seats: int) -> list[QueuedShard]:
    """Deal the episodes out like cards, so that each seat gets the same mix of long and short ones.

    Where a scene is slow to build, each has its own shards. A probe's is used once, so it goes first and is not kept.
    """
    scenes: dict[Structure, list[QueuedEpisode]] = defaultdict(list)
    slow = ENGINES[whole.engine].slow_start
    for job in whole.jobs:
        scenes[whole.structure(job) if slow else ()].append(job)
    return [
        (replace(whole, jobs=jobs[seat::seats]), "" if VARIANT in dict(structure) else repr(structure))
        for structure, jobs in sorted(scenes.items(), key=lambda item: (VARIANT not in dict(item[0]), item[0]))
        for seat in range(min(seats, len(jobs)))
    ]


def _ports(checkpoint: Checkpoint, workspace: WorkspaceFolder) -> Sequence[int]:
    """Of the servers that simgate runs for it."""
    server, folder = checkpoint.manifest.server, workspace.root / checkpoint.folder
    if not server or not server.command:
        return ()
    if not HOSTS.is_up(checkpoint.sha256) and hash_content(folder) != checkpoint.content_sha256:
        raise PolicyError(f"the files in {folder} changed after they were hashed")
    log = workspace.log(f"server-{checkpoint.name}")
    return HOSTS.ports(checkpoint.sha256, server, folder, log, workspace.settings.rollout.servers)
