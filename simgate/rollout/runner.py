"""From orders for episodes to their table: take what the store has, and run the rest."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import polars as pl

from simgate.errors import SimgateError
from simgate.faults.base import Draw
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED, ImportStore
from simgate.rollout.keys import context_key, episode_key
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import PackedOutcome, TraceRetention
from simgate.rollout.runtime import Runtime
from simgate.rollout.store import EpisodeStore, OutcomeJournal
from simgate.rollout.table import EPISODES, OUTCOMES, with_unmeasured_as_null
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.draws import CORRELATION, GATE, PAIRED, draws
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import RolloutSettings

OnProgress = Callable[[int, int], None]
"""Takes the episodes done and the episodes to run."""


@dataclass(frozen=True)
class EpisodeRequest:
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


def correlation_requests(suite: Suite, lineup: Lineup) -> list[EpisodeRequest]:
    """Every checkpoint runs the mirrored scenarios."""
    return [
        EpisodeRequest(checkpoint, entry.scenario, CORRELATION, suite.correlation_episodes)
        for checkpoint in lineup.distinct()
        for entry in suite.of_task(lineup.task)
        if entry.scenario.mirrors
    ]


def roll_out(
    workspace: WorkspaceFolder,
    orders: Sequence[EpisodeRequest],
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
    errors, wanted = {}, [Episode(episode.checkpoint, episode.draw) for episode in missing]
    trajectories = TrajectoryStore(workspace.trajectories)
    keep = TraceRetention(workspace.settings.gate.violation_limits, settings.trajectory_sample)
    results = dispatch_episodes(wanted, runtime, settings, workspace, keep if settings.trajectories else "")
    on_progress(0, len(missing))
    for context in {episode.context for episode in missing} if store else ():
        EpisodeStore(workspace.episodes).note_processor(context, runtime.processor)
    with OutcomeJournal(store) as finished, closing(results):
        for done, (index, result) in enumerate(results, 1):
            episode = missing[index]
            if isinstance(result, EpisodeError) and result.crashed:
                finished.add(episode.context, {"key": episode.key, **result.crashed, "crash": result.error})
            elif isinstance(result, EpisodeError):
                errors[episode.key] = result.error
            else:
                finished.add(episode.context, {"key": episode.key, **result.stored()})
                if isinstance(result, PackedOutcome):
                    trajectories.add(episode.key, result.final_state, result.packed)
            on_progress(done, len(missing))
    merged = merge(table, [earlier, *finished.tables], errors)
    return Rollout(with_unmeasured_as_null(merged, runtime.facts.monitors) if runtime.facts else merged, len(missing))


def merge(planned: pl.DataFrame, outcomes: Sequence[pl.DataFrame], errors: Mapping[str, str]) -> pl.DataFrame:
    """Each episode that was planned must have one outcome or an error, or the rates would be of a chosen part."""
    table = planned.join(pl.concat(outcomes), on="key", how="left", maintain_order="left").with_columns(
        error=pl.col("key").replace_strict(dict(errors), default=None, return_dtype=pl.String)
    )
    if absent := len(table.filter(pl.col("success").is_null(), pl.col("error").is_null())):
        raise SimgateError(f"A shard is missing: {count(absent, 'episode')} came back with no result. Run it again.")
    if len(table) != len(planned):
        raise SimgateError("A shard came back twice. Run it again.")
    return EPISODES.conform(table)


def _plan(orders: Sequence[EpisodeRequest], runtime: Runtime) -> tuple[pl.DataFrame, list[_Episode]]:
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
            drawn[source] = found, [draw.faults_json for draw in found]
        found, faults = drawn[source]
        context = context_key(runtime, checkpoint)
        found = [replace(one, variant=order.variant) for one in found] if order.variant else found
        keys = [episode_key(runtime, context, draw) for draw in found]
        episodes |= {key: _Episode(key, context, checkpoint, one) for key, one in zip(keys, found, strict=True)}
        frame = pl.DataFrame({"key": keys, "seed": [one.seed for one in found], "faults": faults}).with_row_index(
            offset=order.first
        )
        frames.append(order.labelled(frame))
    return pl.concat(frames).drop(*OUTCOMES.columns.keys() - {"key"}), list(episodes.values())


def _imported(store: ImportStore, orders: Sequence[EpisodeRequest], runtime: Runtime) -> pl.DataFrame:
    """All that there are, whatever the count."""
    found = (
        order.labelled(
            store.episodes(order.scenario.task, runtime.device, order.checkpoint.sha256, order.scenario.condition or "")
        )
        for order in orders
    )
    return pl.concat([EPISODES.of(), *found])
