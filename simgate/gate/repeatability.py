"""Run a sample of stored episodes again, in other slots, at another batch size and in a fresh worker.

Where they come out otherwise, the sample runs a second time in the very same way. If that differs again, something
draws unseeded random numbers, and the rates are compared. If it is the same again, chance is not the cause: an episode
depends on its neighbours, on its predecessors, or on something that has changed since it was stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from simgate.engines.catalogue import ENGINES
from simgate.gate.checks.repeats import RepeatSample
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.imported import IMPORTED
from simgate.rollout.keys import context_key
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.replay import recorded
from simgate.rollout.runtime import Runtime
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.draws import GATE
from simgate.stats.binomial import sign_test
from simgate.system.hashing import hash_value
from simgate.workers.pool import end_kept_workers
from simgate.workspace.folder import WorkspaceFolder

CANDIDATE_SAMPLE = 8
BASELINE_SAMPLE = 4
LARGE_SAMPLE = 64
"""Run only where the small sample hints at another rate."""
_HINT = 2
"""So many more episodes changed in one direction than in the other."""
_FALSE_ALARM = 0.001
"""The chance that a checkpoint which repeats statistically is taken for one that does not."""

Row = dict[str, Any]


@dataclass(frozen=True)
class _Sample:
    checkpoint: Checkpoint
    stored: list[Row]
    """In the order in which they are sampled."""
    size: int


def repeat_sample(
    workspace: WorkspaceFolder,
    lineup: Lineup,
    runtime: Runtime,
    episodes: pl.DataFrame,
    salt: str,
    same_processor: bool = True,
) -> list[RepeatSample]:
    """Check the candidate and the baseline on one task. Another `salt`, such as the date, picks other episodes.

    Without `same_processor`, the episodes come from a machine that rounds differently, and only their rates can agree.
    """
    if runtime.engine == IMPORTED:
        return []
    finished = episodes.filter(task=lineup.task, use=GATE).drop_nulls("success").unique("key", maintain_order=True)
    samples = [
        _Sample(checkpoint, _shuffled(finished.filter(checkpoint_sha256=checkpoint.sha256), runtime, salt), size)
        for checkpoint, size in ((lineup.candidate, CANDIDATE_SAMPLE), (lineup.rival, BASELINE_SAMPLE))
        if checkpoint and checkpoint.sha256 in finished["checkpoint_sha256"]
    ]
    return _Rerun(workspace, runtime, same_processor).check(samples) if samples else []


def _shuffled(episodes: pl.DataFrame, runtime: Runtime, salt: str) -> list[Row]:
    """Deal the episodes out over the scenarios. Where a scene is slow to build, take those of the plain scene."""
    if ENGINES[runtime.engine].slow_start:
        structural = runtime.facts_of(episodes["task"][0]).structural_faults
        plain = episodes.filter(~pl.col("faults").str.contains_any([f'"{name}"' for name in structural]))
        episodes = plain if len(plain) else episodes.filter(scenario=episodes["scenario"].min())
    lots = {scenario: hash_value([salt, scenario]) for scenario in episodes["scenario"].unique()}
    place = int(hash_value(salt)[:8], 16) % 24  # A key is a hash already, so any stretch of it gives a fair order.
    episodes = episodes.sort(pl.col("key").str.slice(place), "key")
    turn = pl.int_range(pl.len()).over("scenario")
    return episodes.sort(turn, pl.col("scenario").replace(lots)).head(LARGE_SAMPLE).to_dicts()


class _Rerun:
    def __init__(self, workspace: WorkspaceFolder, runtime: Runtime, same_processor: bool) -> None:
        self._same_processor = same_processor
        self._workspace = workspace
        self._runtime = runtime
        self._engine = ENGINES[runtime.engine]
        self._usual_batch = workspace.settings.rollout.batch or self._engine.default_batch(runtime.device)

    def check(self, samples: Sequence[_Sample]) -> list[RepeatSample]:
        wanted = [(sample.checkpoint, row) for sample in samples for row in sample.stored[: sample.size]]
        batch = len(wanted) if self._engine.slow_start else 3
        batch += batch == self._usual_batch
        first = self._run(wanted, batch)
        second: dict[str, Outcome | EpisodeError] = {}
        repeats = []
        for sample in samples:
            rows = sample.stored[: sample.size]
            errors = [result.error for row in rows if isinstance(result := first[row["key"]], EpisodeError)]
            if 2 * len(errors) >= len(rows):
                repeats.append(self._repeat(sample, "errors", len(rows), error=errors[0].rstrip(".")))
            elif not self._is_deterministic(sample.checkpoint):
                repeats.append(self._compare_rates(sample, first, "statistical"))
            elif not _changed(rows, first):
                repeats.append(self._repeat(sample, "exact", len(rows)))
            elif not self._was_stored_here(sample.checkpoint):
                repeats.append(self._compare_rates(sample, first, "statistical"))
            else:
                second = second or self._run(wanted, batch, stir=True)
                if all(first[row["key"]] == second[row["key"]] for row in rows):
                    repeats.append(self._differs(sample, rows, first))
                else:
                    repeats.append(self._compare_rates(sample, first, "unseeded"))
        return repeats

    def _is_deterministic(self, checkpoint: Checkpoint) -> bool:
        return not self._engine.slow_start and not checkpoint.manifest.server

    def _was_stored_here(self, checkpoint: Checkpoint) -> bool:
        """Another kind of processor rounds differently, and a cluster may have several kinds."""
        store = EpisodeStore(self._workspace.episodes)
        is_ours = store.is_all_from(context_key(self._runtime, checkpoint), self._runtime.processor)
        return self._same_processor and is_ours and not self._workspace.cluster

    def _compare_rates(self, sample: _Sample, again: dict[str, Outcome | EpisodeError], if_alike: str) -> RepeatSample:
        small = sample.stored[: sample.size]
        lost, gained = self._lost_and_gained(small, again)
        if abs(lost - gained) >= _HINT:
            # One episode at a time is how a robot runs, and is as far as can be from a large batch.
            batch = LARGE_SAMPLE // 2 if self._engine.slow_start or self._usual_batch == 1 else 1
            again = self._run([(sample.checkpoint, row) for row in sample.stored], batch)
            lost, gained = self._lost_and_gained(sample.stored, again)
            if 2 * sign_test(max(lost, gained), min(lost, gained)) < _FALSE_ALARM:
                return self._differs(sample, sample.stored, again)
        return self._repeat(sample, if_alike, len(small))  # With no count that chance moves, so a rerun is the same.

    def _lost_and_gained(self, rows: list[Row], again: dict[str, Outcome | EpisodeError]) -> tuple[int, int]:
        pairs = self._went_well(rows, again)
        return pairs.count((True, False)), pairs.count((False, True))

    def _went_well(self, rows: list[Row], again: dict[str, Outcome | EpisodeError]) -> list[tuple[bool, bool]]:
        """Return it as stored and as run again, for each episode that finished."""
        limits = self._workspace.settings.gate.violation_limits
        return [
            (Outcome.from_stored(row).is_good(limits), outcome.is_good(limits))
            for row in rows
            if isinstance(outcome := again[row["key"]], Outcome)
        ]

    def _differs(self, sample: _Sample, rows: list[Row], again: dict[str, Outcome | EpisodeError]) -> RepeatSample:
        pairs = self._went_well(rows, again)
        went_well = sum(before for before, _ in pairs), sum(now for _, now in pairs)
        return self._repeat(sample, "differs", len(rows), changed=_changed(rows, again), went_well=went_well)

    def _repeat(self, sample: _Sample, result: str, episodes: int, **details: object) -> RepeatSample:
        checkpoint = sample.checkpoint
        names = {"task": checkpoint.task, "checkpoint": checkpoint.name, "checkpoint_sha256": checkpoint.sha256}
        return RepeatSample.model_validate({**names, "result": result, "episodes": episodes, **details})

    def _run(
        self, wanted: Sequence[tuple[Checkpoint, Row]], batch: int, stir: bool = False
    ) -> dict[str, Outcome | EpisodeError]:
        """Return each episode's result by its key. The worker is a new one, and the store is left alone."""
        settings = self._workspace.settings.rollout.model_copy(update={"workers": 1, "batch": batch})
        draws = [Episode(checkpoint, recorded(row).draw) for checkpoint, row in wanted]
        results = {}
        end_kept_workers()
        for index, result in dispatch_episodes(draws, self._runtime, settings, self._workspace, stir=stir):
            crashed = isinstance(result, EpisodeError) and result.crashed
            results[wanted[index][1]["key"]] = Outcome.from_stored(crashed) if crashed else result
        return results


def _changed(rows: list[Row], again: dict[str, Outcome | EpisodeError]) -> int:
    finished = [row for row in rows if isinstance(again[row["key"]], Outcome)]
    return sum(Outcome.from_stored(row) != again[row["key"]] for row in finished)
