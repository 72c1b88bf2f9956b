"""Turn requests for episodes into their table: take what the store has, and run the rest."""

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
from simgate.rollout.loop.episodes import RecordingOptions
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import PackedOutcome, TraceRetention
from simgate.rollout.runtime import Runtime
from simgate.rollout.served_model import has_other_model, with_fingerprints
from simgate.rollout.store import EpisodeStore, OutcomeJournal
from simgate.rollout.table import EPISODES, OUTCOMES, with_unmeasured_as_null
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.draws import CORRELATION, GATE, PAIRED, draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import RolloutSettings

OnProgress = Callable[[int, int], None]
"""A function that is told how many episodes are done, and how many there are to run."""


@dataclass(frozen=True)
class EpisodeRequest:
    """Asks for one checkpoint's episodes of one scenario, from the index `first` up to `count`."""

    checkpoint: Checkpoint
    scenario: Scenario
    family: str
    """The family of seeds. Each purpose has its own, so that no two purposes share an episode."""
    count: int
    first: int = 0
    variant: str = ""
    """For a probe, what it varies in the simulation."""

    @property
    def use(self) -> str:
        """What the episodes are for, as the table's `use` column has it: GATE, CORRELATION, PAIRED or PROBE/VARIANT."""
        purpose = self.family.partition("/")[0]
        if self.variant:
            return f"{purpose}/{self.variant}"
        if purpose in (CORRELATION, PAIRED):
            return purpose
        return GATE


@dataclass(frozen=True)
class Rollout:
    """What `roll_out` returns."""

    episodes: pl.DataFrame
    """A row of the EPISODES table for each requested episode."""
    episodes_run: int
    """How many episodes had to be run. The others came from the store."""


@dataclass(frozen=True)
class _Plan:
    """The episodes that some requests ask for."""

    rows: pl.DataFrame
    """A row for each requested episode, without its outcome. Two requests may ask for the same episode."""
    episodes: dict[str, Episode]
    """The distinct episodes, by key."""
    contexts: dict[str, str]
    """By key: the episode's context, which names its folder in the store."""


def roll_out(
    workspace: WorkspaceFolder,
    requests: Sequence[EpisodeRequest],
    runtime: Runtime,
    settings: RolloutSettings,
    on_progress: OnProgress = lambda done, total: None,
    use_store: bool = True,
) -> Rollout:
    """Return the requested episodes, running those that the store lacks. The requests must all be of one task.

    Without `use_store`, every episode runs, and no outcome is stored.
    """
    if runtime.engine == IMPORTED:
        return Rollout(_imported_episodes(ImportStore(workspace.imported), requests, runtime), episodes_run=0)

    runtime = with_fingerprints(workspace, runtime, (request.checkpoint for request in requests))
    plan = _plan_episodes(requests, runtime)
    store = EpisodeStore(workspace.episodes) if use_store else None
    stored_outcomes = store.load(plan.contexts.values()) if store else OUTCOMES.of()
    stored_outcomes = _without_swapped_models(workspace, stored_outcomes, requests, plan, runtime)
    stored_keys = set(stored_outcomes["key"])
    missing_keys = [key for key in plan.episodes if key not in stored_keys]

    new_outcomes, errors = _run_and_store(workspace, plan, missing_keys, runtime, settings, store, on_progress)

    episodes = join_results(plan.rows, [stored_outcomes, *new_outcomes], errors)
    if runtime.facts:
        episodes = with_unmeasured_as_null(episodes, runtime.facts.monitors)
    return Rollout(episodes, episodes_run=len(missing_keys))


def rollout_recording(workspace: WorkspaceFolder, settings: RolloutSettings) -> RecordingOptions:
    """Return what a rollout records of its episodes: the trajectories that are worth storing, if any are saved."""
    if not settings.trajectories:
        return ""
    return TraceRetention(workspace.settings.gate.violation_limits, settings.trajectory_sample)


def correlation_requests(suite: Suite, lineup: Lineup) -> list[EpisodeRequest]:
    """Return the requests for the correlation: every checkpoint runs every scenario that mirrors real trials."""
    return [
        EpisodeRequest(checkpoint, entry.scenario, CORRELATION, suite.correlation_episodes)
        for checkpoint in lineup.distinct()
        for entry in suite.of_task(lineup.task)
        if entry.scenario.mirrors
    ]


def join_results(planned: pl.DataFrame, outcomes: Sequence[pl.DataFrame], errors: Mapping[str, str]) -> pl.DataFrame:
    """Give each planned row its outcome or its error, by key, and return the EPISODES table.

    A missing or a doubled result raises, since the rates would then be those of a selected part of the episodes.
    """
    table = planned.join(pl.concat(outcomes), on="key", how="left", maintain_order="left")
    table = table.with_columns(error=pl.col("key").replace_strict(dict(errors), default=None, return_dtype=pl.String))
    unanswered = len(table.filter(pl.col("success").is_null(), pl.col("error").is_null()))
    if unanswered:
        raise SimgateError(
            f"A shard is missing: {count(unanswered, 'episode')} came back with no result. Run it again."
        )
    if len(table) != len(planned):
        raise SimgateError("A shard came back twice. Run it again.")
    return EPISODES.conform(table)


def _plan_episodes(requests: Sequence[EpisodeRequest], runtime: Runtime) -> _Plan:
    tables = [EPISODES.of()]
    episodes = {}
    contexts = {}
    # Checkpoints that are compared ask for the same draws, which are made and serialised only once.
    draw_cache: dict[tuple[str, str, int, int], tuple[list[Draw], list[str]]] = {}
    for request in requests:
        cache_key = (request.scenario.id, request.family, request.count, request.first)
        if cache_key not in draw_cache:
            new_draws = draw_episodes(request.scenario, request.family, request.count, request.first)
            draw_cache[cache_key] = (new_draws, [draw.faults_json for draw in new_draws])
        request_draws, faults_json = draw_cache[cache_key]
        if request.variant:
            request_draws = [replace(draw, variant=request.variant) for draw in request_draws]

        context = context_key(runtime, request.checkpoint)
        keys = [episode_key(runtime, context, draw) for draw in request_draws]
        for key, draw in zip(keys, request_draws, strict=True):
            episodes[key] = Episode(request.checkpoint, draw)
            contexts[key] = context

        seeds = [draw.seed for draw in request_draws]
        rows = pl.DataFrame({"key": keys, "seed": seeds, "faults": faults_json}).with_row_index(offset=request.first)
        tables.append(_with_request_columns(rows, request))

    outcome_columns = OUTCOMES.columns.keys() - {"key"}
    return _Plan(pl.concat(tables).drop(*outcome_columns), episodes, contexts)


def _without_swapped_models(
    workspace: WorkspaceFolder, stored: pl.DataFrame, requests: Sequence[EpisodeRequest], plan: _Plan, runtime: Runtime
) -> pl.DataFrame:
    """Leave out the stored outcomes of a checkpoint whose server now has another model, which they say nothing of.

    The correlation asks about earlier checkpoints, whose address has often passed to a later one, so it keeps them.
    """
    asked = {request.checkpoint.sha256: request.checkpoint for request in requests if request.use != CORRELATION}
    for sha256 in sorted(asked.keys() & runtime.served.keys()):
        keys = [key for key, episode in plan.episodes.items() if episode.checkpoint.sha256 == sha256]
        is_of_checkpoint = stored["key"].is_in(keys)
        if is_of_checkpoint.any() and has_other_model(workspace, asked[sha256], runtime):
            stored = stored.filter(~is_of_checkpoint)
    return stored


def _run_and_store(
    workspace: WorkspaceFolder,
    plan: _Plan,
    keys: Sequence[str],
    runtime: Runtime,
    settings: RolloutSettings,
    store: EpisodeStore | None,
    on_progress: OnProgress,
) -> tuple[list[pl.DataFrame], dict[str, str]]:
    """Run the plan's episodes that have these keys. Return tables of their outcomes, and their errors by key."""
    trajectories = TrajectoryStore(workspace.trajectories)
    recording = rollout_recording(workspace, settings)

    on_progress(0, len(keys))
    if store:
        for context in {plan.contexts[key] for key in keys}:
            store.note_processor(context, runtime.processor)

    errors = {}
    results = dispatch_episodes([plan.episodes[key] for key in keys], runtime, settings, workspace, recording)
    with OutcomeJournal(store) as journal, closing(results):
        for done, (index, result) in enumerate(results, 1):
            key = keys[index]
            context = plan.contexts[key]
            if not isinstance(result, EpisodeError):
                journal.add(context, {"key": key, **result.stored()})
                if isinstance(result, PackedOutcome):
                    trajectories.add(key, result.final_state, result.packed)
            elif result.crash_outcome:
                # A crash is the policy's own result, so it is stored as a failure.
                journal.add(context, {"key": key, **result.crash_outcome, "crash": result.error})
            else:
                # Any other error says nothing about the policy. It is not stored, so the next rollout tries again.
                errors[key] = result.error
            on_progress(done, len(keys))
    return journal.tables, errors


def _imported_episodes(store: ImportStore, requests: Sequence[EpisodeRequest], runtime: Runtime) -> pl.DataFrame:
    """Return every imported episode of each request's checkpoint and condition, whatever count it asks for."""
    tables = [EPISODES.of()]
    for request in requests:
        rows = store.episodes(
            task=request.scenario.task,
            simulator=runtime.device,
            checkpoint_sha256=request.checkpoint.sha256,
            condition=request.scenario.condition or "",
        )
        tables.append(_with_request_columns(rows, request))
    return pl.concat(tables)


def _with_request_columns(rows: pl.DataFrame, request: EpisodeRequest) -> pl.DataFrame:
    """Return the rows as an EPISODES table, with the columns that are the same for all of a request's episodes."""
    constants = {
        "task": request.scenario.task,
        "scenario": request.scenario.id,
        "checkpoint": request.checkpoint.name,
        "checkpoint_sha256": request.checkpoint.sha256,
        "time_limit_s": request.scenario.time_limit_s,
        "use": request.use,
    }
    return EPISODES.conform(rows.with_columns(pl.lit(value).alias(name) for name, value in constants.items()))
