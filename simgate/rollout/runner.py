"""From orders for episodes to their table: take what the store has, run the rest, and retry errors."""

import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import polars as pl

from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.hashing import hash_value
from simgate.policies.base import PolicyError
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.content import hash_content
from simgate.policies.lineup import Lineup
from simgate.policies.servers.hosting import HOSTS
from simgate.rollout import opengl
from simgate.rollout.engines import ENGINES
from simgate.rollout.episodes import EPISODES, OUTCOMES
from simgate.rollout.imported import IMPORTED, ImportStore
from simgate.rollout.loop import Job, Result
from simgate.rollout.monitors import Failure
from simgate.rollout.pool import run_shards
from simgate.rollout.runtime import Runtime
from simgate.rollout.store import EpisodeStore, Finished
from simgate.rollout.traces import Detail
from simgate.rollout.worker import Shard
from simgate.scenarios.draws import CORRELATION, GATE, PAIRED, draws
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.settings import RolloutSettings
from simgate.tasks.registry import TASKS
from simgate.workspace import Workspace

Wanted = tuple[Checkpoint, Draw]
OnProgress = Callable[[int, int], None]
"""Takes the episodes done and the episodes to run."""


@dataclass(frozen=True)
class Order:
    """A scenario's episodes from the index `first` up to `count`, from one family of seeds."""

    checkpoint: Checkpoint
    scenario: Scenario
    family: str
    count: int
    first: int = 0
    variant: str = ""

    @property
    def use(self) -> str:
        """GATE, CORRELATION, PAIRED, or PROBE/VARIANT."""
        use = self.family.partition("/")[0]
        return f"{use}/{self.variant}" if self.variant else use if use in (CORRELATION, PAIRED) else GATE

    def labelled(self, episodes: pl.DataFrame) -> pl.DataFrame:
        labels = {
            "task": self.scenario.task,
            "scenario": self.scenario.id,
            "checkpoint": self.checkpoint.name,
            "checkpoint_sha256": self.checkpoint.sha256,
            "time_limit_s": self.scenario.time_limit_s,
            "use": self.use,
        }
        return EPISODES.conform(episodes.with_columns(pl.lit(value).alias(name) for name, value in labels.items()))


@dataclass(frozen=True)
class Rollout:
    episodes: pl.DataFrame
    ran: int
    """The others came from the store."""


@dataclass(frozen=True)
class _Episode:
    key: str
    context: str
    checkpoint: Checkpoint
    draw: Draw


def correlation_orders(suite: Suite, lineup: Lineup) -> list[Order]:
    """Every checkpoint runs the mirrored scenarios."""
    return [
        Order(checkpoint, entry.scenario, CORRELATION, suite.correlation_episodes)
        for checkpoint in lineup.distinct()
        for entry in suite.of_task(lineup.task)
        if entry.scenario.mirrors
    ]


def roll_out(
    workspace: Workspace,
    orders: Sequence[Order],
    runtime: Runtime,
    settings: RolloutSettings,
    on_progress: OnProgress = lambda done, total: None,
    use_store: bool = True,
) -> Rollout:
    """The orders are all of one task."""
    if runtime.engine == IMPORTED:
        return Rollout(_imported(ImportStore(workspace.imported), orders, runtime), 0)
    table, episodes = _plan(orders, runtime)
    store = EpisodeStore(workspace.episodes) if use_store else None
    earlier = store.load(episode.context for episode in episodes) if store else OUTCOMES.of()
    stored = set(earlier["key"])
    missing = [episode for episode in episodes if episode.key not in stored]
    errors, wanted = {}, [(episode.checkpoint, episode.draw) for episode in missing]
    on_progress(0, len(missing))
    with Finished(store) as finished, closing(run_draws(wanted, runtime, settings, workspace)) as results:
        for done, (index, result) in enumerate(results, 1):
            episode = missing[index]
            if isinstance(result, Failure):
                errors[episode.key] = result.error
            else:
                finished.add(episode.context, {"key": episode.key, **vars(result)})
            on_progress(done, len(missing))
    table = table.join(pl.concat([earlier, *finished.tables]), on="key", how="left", maintain_order="left")
    error = pl.col("key").replace_strict(errors, default=None, return_dtype=pl.String)
    return Rollout(EPISODES.conform(table.with_columns(error=error)), len(missing))


def _plan(orders: Sequence[Order], runtime: Runtime) -> tuple[pl.DataFrame, list[_Episode]]:
    """A row for each episode ordered, and the distinct episodes among them."""
    frames = [EPISODES.of()]
    episodes: dict[str, _Episode] = {}
    drawn: dict[tuple[str, str, int, int], tuple[list[Draw], list[str]]] = {}
    for order in orders:
        checkpoint, scenario, source = (
            order.checkpoint,
            order.scenario,
            (order.scenario.id, order.family, order.count, order.first),
        )
        if source not in drawn:
            found = draws(scenario, order.family, order.count, order.first)
            drawn[source] = found, [json.dumps(one.faults, default=vars) for one in found]
        found, faults = drawn[source]
        context = runtime.context(checkpoint)
        found = [replace(one, variant=order.variant) for one in found] if order.variant else found
        keys = [
            hash_value([context, one.seed, text, one.time_limit_s, one.variant])[:32]
            for one, text in zip(found, faults, strict=True)
        ]
        episodes |= {key: _Episode(key, context, checkpoint, one) for key, one in zip(keys, found, strict=True)}
        frame = pl.DataFrame({"key": keys, "seed": [one.seed for one in found], "faults": faults}).with_row_index(
            offset=order.first
        )
        frames.append(order.labelled(frame))
    return pl.concat(frames).drop(*OUTCOMES.columns.keys() - {"key"}), list(episodes.values())


def _imported(store: ImportStore, orders: Sequence[Order], runtime: Runtime) -> pl.DataFrame:
    """All that there are, whatever the count."""
    found = (
        order.labelled(
            store.episodes(order.scenario.task, runtime.device, order.checkpoint.sha256, order.scenario.condition or "")
        )
        for order in orders
    )
    return pl.concat([EPISODES.of(), *found])


def run_draws(
    episodes: Sequence[Wanted], runtime: Runtime, settings: RolloutSettings, workspace: Workspace, detail: Detail = ""
) -> Generator[Result, None, None]:
    """Each episode's last result, by its index. They are all of one task. The store is neither read nor written."""
    checkpoints, waiting = {one.sha256: one for one, _ in episodes}, list(range(len(episodes)))
    if runtime.engine == IMPORTED:
        raise InputError("The episodes of this task are imported, so simgate cannot run or replay one.")
    if runtime.engine == "mujoco" and any(checkpoint.looks for checkpoint in checkpoints.values()):
        opengl.backend()
    for attempt in range(settings.retries + 1):
        # A retry gives each checkpoint its own workers, so that one which kills its worker takes no other along.
        groups: dict[str, list[int]] = defaultdict(list)
        for index in sorted(waiting):
            checkpoint = episodes[index][0]
            groups[checkpoint.sha256 if attempt or checkpoint.manifest.server else ""].append(index)
        waiting = []
        for name in sorted(groups, key=lambda name: not HOSTS.is_up(name)):
            group = {index: episodes[index] for index in groups[name]}
            for index, result in _run_group(group, runtime, settings, workspace, detail):
                if isinstance(result, Failure) and attempt < settings.retries:
                    waiting.append(index)
                else:
                    yield index, result


def _run_group(
    group: dict[int, Wanted], runtime: Runtime, settings: RolloutSettings, workspace: Workspace, detail: Detail
) -> Iterator[Result]:
    """Deal the episodes out like cards, so that each worker gets the same mix of long and short ones."""
    engine, checkpoints = ENGINES[runtime.engine], {checkpoint.sha256: checkpoint for checkpoint, _ in group.values()}
    try:
        policies = [
            (one.policy_spec(workspace.root, _ports(one, workspace)), one.content_sha256)
            for one in checkpoints.values()
        ]
    except PolicyError as error:
        return iter([(index, Failure(f"the policy did not load: {error}")) for index in group])
    places, task = (
        {sha256: place for place, sha256 in enumerate(checkpoints)},
        TASKS[next(iter(checkpoints.values())).task],
    )
    jobs = [Job(index, places[checkpoint.sha256], draw) for index, (checkpoint, draw) in group.items()]
    workers, batch = (
        min(settings.workers or engine.default_workers(), len(jobs)),
        settings.batch or engine.default_batch(runtime.device),
    )
    shards = [
        Shard(task.source, task.spec.builds, engine.name, batch, policies, jobs[worker::workers], runtime.rules, detail)
        for worker in range(workers)
    ]
    return run_shards(shards, workspace.python, workspace.log("rollout"), settings.stall_s)


def _ports(checkpoint: Checkpoint, workspace: Workspace) -> Sequence[int]:
    """Of the servers that simgate runs for it."""
    server, folder = checkpoint.manifest.server, workspace.root / checkpoint.folder
    if not server or not server.command:
        return ()
    if not HOSTS.is_up(checkpoint.sha256) and hash_content(folder) != checkpoint.content_sha256:
        raise PolicyError(f"the files in {folder} changed after they were hashed")
    log = workspace.log(f"server-{checkpoint.name}")
    return HOSTS.ports(checkpoint.sha256, server, folder, log, workspace.settings.rollout.servers)
