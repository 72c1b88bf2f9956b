"""Run a sample of stored episodes again, in other slots, at another batch size and in a fresh worker.

Where they come out differently, the sample runs a second time in the very same way. If that differs again, something
draws unseeded random numbers, and only the rates are compared. If it is the same again, chance is not the cause: an
episode depends on its neighbours, on its predecessors, or on something that has changed since it was stored.

`checks.repeats` turns the results into checks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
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
from simgate.rollout.replay import episode_from_row
from simgate.rollout.runtime import Runtime
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.draws import GATE
from simgate.stats.binomial import sign_test
from simgate.system.hashing import hash_value
from simgate.workers.pool import end_shared_workers, shared_workers
from simgate.workspace.folder import WorkspaceFolder

CANDIDATE_SAMPLE = 8
BASELINE_SAMPLE = 4
LARGE_SAMPLE = 64
"""So many episodes run only where the small sample hints at another rate."""
_HINT_OF_OTHER_RATE = 2
"""The small sample hints at another rate if so many more of its episodes changed one way than the other."""
_FALSE_ALARM_RISK = 0.001
"""The chance that a checkpoint which repeats statistically is taken for one that does not."""
_SMALL_BATCH = 3

_Row = dict[str, Any]
"""A row of the episodes table."""
_Results = dict[str, Outcome | EpisodeError]
"""The result of each episode that was run again, by its key."""


def repeat_samples(
    workspace: WorkspaceFolder,
    lineups: Sequence[Lineup],
    runtimes: Mapping[str, Runtime],
    episodes: pl.DataFrame,
    salt: str,
) -> dict[str, list[RepeatSample]]:
    """Return what `repeat_sample` finds for each task, with one fresh worker for the tasks that can share one.

    The tasks go in reverse, so that what one leaves behind in a worker does not meet the same tasks as before.
    """
    samples: dict[str, list[RepeatSample]] = {}
    with shared_workers():
        end_shared_workers()
        for lineup in reversed(lineups):
            runtime = runtimes[lineup.task]
            samples[lineup.task] = repeat_sample(
                workspace, lineup, runtime, episodes, salt, shares_worker=bool(samples)
            )
    return samples


def repeat_sample(
    workspace: WorkspaceFolder,
    lineup: Lineup,
    runtime: Runtime,
    episodes: pl.DataFrame,
    salt: str,
    same_processor: bool = True,
    shares_worker: bool = False,
) -> list[RepeatSample]:
    """Run some of the candidate's and the baseline's episodes of one task again, and return how each repeated.

    Another `salt`, such as the date, picks other episodes. Without `same_processor`, the stored episodes come from a
    machine that rounds differently, and only their rates can agree. With `shares_worker`, the sample first runs in the
    worker that has repeated another task's, and needs a fresh one only if it differs there.
    """
    if runtime.engine == IMPORTED:
        return []
    finished = episodes.filter(task=lineup.task, use=GATE).drop_nulls("success").unique("key", maintain_order=True)
    samples = []
    for checkpoint, size in ((lineup.candidate, CANDIDATE_SAMPLE), (lineup.distinct_baseline, BASELINE_SAMPLE)):
        if checkpoint and checkpoint.sha256 in finished["checkpoint_sha256"]:
            rows = _pick_episodes(finished.filter(checkpoint_sha256=checkpoint.sha256), runtime, salt)
            samples.append(_Sample(checkpoint, small=rows[:size], large=rows))
    if not samples:
        return []
    return _Rerun(workspace, runtime, same_processor).check(samples, shares_worker)


@dataclass(frozen=True)
class _Sample:
    """The stored episodes of one checkpoint that may be run again. The small sample is the start of the large one."""

    checkpoint: Checkpoint
    small: list[_Row]
    large: list[_Row]


def _pick_episodes(episodes: pl.DataFrame, runtime: Runtime, salt: str) -> list[_Row]:
    """Pick the large sample, taking the scenarios in turn so that the small sample is spread over them too."""
    if ENGINES[runtime.engine].slow_start:
        episodes = _of_one_scene(episodes, runtime)
    scenario_order = {scenario: hash_value([salt, scenario]) for scenario in episodes["scenario"].unique()}
    # A key is a hash already, so any stretch of it gives a fair order.
    key_offset = int(hash_value(salt)[:8], 16) % 24
    shuffled = episodes.sort(pl.col("key").str.slice(key_offset), "key")
    place_in_scenario = pl.int_range(pl.len()).over("scenario")
    in_turns = shuffled.sort(place_in_scenario, pl.col("scenario").replace(scenario_order))
    return in_turns.head(LARGE_SAMPLE).to_dicts()


def _of_one_scene(episodes: pl.DataFrame, runtime: Runtime) -> pl.DataFrame:
    """Return the episodes of the plain scene, or else of one scenario, for an engine that is slow to build a scene."""
    structural_faults = runtime.facts_of(episodes["task"][0]).structural_faults
    quoted_names = [f'"{name}"' for name in structural_faults]  # The column `faults` is JSON.
    of_plain_scene = episodes.filter(~pl.col("faults").str.contains_any(quoted_names))
    if len(of_plain_scene):
        return of_plain_scene
    return episodes.filter(scenario=episodes["scenario"].min())


class _Rerun:
    """Runs samples of one task again, and compares them with what is stored."""

    def __init__(self, workspace: WorkspaceFolder, runtime: Runtime, same_processor: bool) -> None:
        self._same_processor = same_processor
        self._workspace = workspace
        self._runtime = runtime
        self._engine = ENGINES[runtime.engine]
        self._usual_batch = workspace.settings.rollout.batch or self._engine.default_batch(runtime.device)

    def check(self, samples: Sequence[_Sample], shares_worker: bool) -> list[RepeatSample]:
        """Run the small samples together, and judge each."""
        stored = [(sample.checkpoint, row) for sample in samples for row in sample.small]
        batch = len(stored) if self._engine.slow_start else _SMALL_BATCH
        if batch == self._usual_batch:
            batch += 1
        first_run = self._run(stored, batch, is_fresh=not shares_worker)
        if shares_worker and any(self._should_be_exact_and_is_not(sample, first_run) for sample in samples):
            shared_run = first_run
            first_run = self._run(stored, batch)
            if not any(self._should_be_exact_and_is_not(sample, first_run) for sample in samples):
                # It repeats by itself, so another task has left something behind that changes its episodes.
                return [self._judge(sample, shared_run, lambda: shared_run) for sample in samples]
        # The second run happens only if a sample needs it, and then once for all. It gives the global random
        # generators unpredictable seeds, which shows up any code that draws from them.
        run_second_time = cache(partial(self._run, stored, batch, stir=True))
        return [self._judge(sample, first_run, run_second_time) for sample in samples]

    def _should_be_exact_and_is_not(self, sample: _Sample, run: _Results) -> bool:
        is_comparable = self._is_deterministic(sample.checkpoint) and self._was_stored_here(sample.checkpoint)
        return is_comparable and bool(_count_changed(sample.small, run) or _mostly_errors(sample.small, run))

    def _judge(self, sample: _Sample, first_run: _Results, run_second_time: Callable[[], _Results]) -> RepeatSample:
        rows = sample.small
        if _mostly_errors(rows, first_run):
            return _report_errors(sample, rows, first_run)
        if not self._is_deterministic(sample.checkpoint):
            return self._compare_rates(sample, first_run, result_if_alike="statistical")
        if not _count_changed(rows, first_run):
            return _report(sample, "exact", len(rows))
        if not self._was_stored_here(sample.checkpoint):
            return self._compare_rates(sample, first_run, result_if_alike="statistical")
        second_run = run_second_time()
        if _mostly_errors(rows, second_run):
            return _report_errors(sample, rows, second_run)
        finished_twice = _finished(_finished(rows, first_run), second_run)  # An error is no sign of chance.
        if all(first_run[row["key"]] == second_run[row["key"]] for row in finished_twice):
            return self._report_difference(sample, rows, first_run)
        return self._compare_rates(sample, first_run, result_if_alike="unseeded")

    def _is_deterministic(self, checkpoint: Checkpoint) -> bool:
        """Return whether episodes should repeat exactly. Those of Isaac Lab or of a policy server do not."""
        return not self._engine.slow_start and not checkpoint.manifest.server

    def _was_stored_here(self, checkpoint: Checkpoint) -> bool:
        """Return whether the stored episodes are known to have run on this kind of processor.

        Another kind rounds differently, and a cluster may have several kinds.
        """
        store = EpisodeStore(self._workspace.episodes)
        is_from_this_processor = store.is_all_from(context_key(self._runtime, checkpoint), self._runtime.processor)
        return self._same_processor and is_from_this_processor and not self._workspace.cluster

    def _compare_rates(self, sample: _Sample, small_run: _Results, result_if_alike: str) -> RepeatSample:
        """Run the large sample if the small one hints at another rate, and judge it by a two-sided sign test.

        An episode that went well as stored, and now ends in an error, may be a loss. It never helps the sample pass.
        """
        losses, gains = self._losses_and_gains(sample.small, small_run)
        possible_losses = losses + self._good_episodes_in_error(sample.small, small_run)
        if max(possible_losses - gains, gains - losses) >= _HINT_OF_OTHER_RATE:
            # One episode at a time is how a robot runs, and is as far as can be from a large batch.
            batch = LARGE_SAMPLE // 2 if self._engine.slow_start or self._usual_batch == 1 else 1
            large_run = self._run([(sample.checkpoint, row) for row in sample.large], batch)
            losses, gains = self._losses_and_gains(sample.large, large_run)
            if _is_another_rate(losses, gains):
                return self._report_difference(sample, sample.large, large_run)
            possible_losses = losses + self._good_episodes_in_error(sample.large, large_run)
            if _mostly_errors(sample.large, large_run) or _is_another_rate(possible_losses, gains):
                return _report_errors(sample, sample.large, large_run)
        # This report has no count that chance moves, so that a rerun of the gate gives the same decision.
        return _report(sample, result_if_alike, len(sample.small))

    def _losses_and_gains(self, rows: list[_Row], rerun: _Results) -> tuple[int, int]:
        """Count the episodes that went well only as stored, and those that went well only when run again."""
        pairs = self._went_well(rows, rerun)
        return pairs.count((True, False)), pairs.count((False, True))

    def _good_episodes_in_error(self, rows: list[_Row], rerun: _Results) -> int:
        limits = self._workspace.settings.gate.violation_limits
        in_error = [row for row in rows if isinstance(rerun[row["key"]], EpisodeError)]
        return sum(Outcome.from_stored(row).is_good(limits) for row in in_error)

    def _went_well(self, rows: list[_Row], rerun: _Results) -> list[tuple[bool, bool]]:
        """Return whether each episode went well as stored and when run again. Those in error are left out."""
        limits = self._workspace.settings.gate.violation_limits
        pairs = []
        for row in rows:
            result = rerun[row["key"]]
            if isinstance(result, Outcome):
                pairs.append((Outcome.from_stored(row).is_good(limits), result.is_good(limits)))
        return pairs

    def _report_difference(self, sample: _Sample, rows: list[_Row], rerun: _Results) -> RepeatSample:
        pairs = self._went_well(rows, rerun)
        good_as_stored = sum(as_stored for as_stored, _ in pairs)
        good_when_rerun = sum(when_rerun for _, when_rerun in pairs)
        changed = _count_changed(rows, rerun)
        return _report(sample, "differs", len(rows), changed=changed, went_well=(good_as_stored, good_when_rerun))

    def _run(
        self, stored: Sequence[tuple[Checkpoint, _Row]], batch: int, stir: bool = False, is_fresh: bool = True
    ) -> _Results:
        """Run the stored episodes again in one worker. The episode store is left alone."""
        settings = self._workspace.settings.rollout.model_copy(update={"workers": 1, "batch": batch})
        episodes = [Episode(checkpoint, episode_from_row(row).draw) for checkpoint, row in stored]
        results: _Results = {}
        if is_fresh:
            end_shared_workers()
        for index, result in dispatch_episodes(episodes, self._runtime, settings, self._workspace, reseed_globals=stir):
            _, row = stored[index]
            if isinstance(result, EpisodeError) and result.crash_outcome:
                results[row["key"]] = Outcome.from_stored(result.crash_outcome)  # A crash is the policy's own result.
            else:
                results[row["key"]] = result
        return results


def _count_changed(rows: list[_Row], rerun: _Results) -> int:
    """Count the episodes that finished when run again, with an outcome other than the stored one."""
    return sum(Outcome.from_stored(row) != rerun[row["key"]] for row in _finished(rows, rerun))


def _finished(rows: list[_Row], rerun: _Results) -> list[_Row]:
    return [row for row in rows if isinstance(rerun[row["key"]], Outcome)]


def _mostly_errors(rows: list[_Row], rerun: _Results) -> bool:
    return 2 * len(_finished(rows, rerun)) <= len(rows)


def _is_another_rate(losses: int, gains: int) -> bool:
    p_value = 2 * sign_test(max(losses, gains), min(losses, gains))
    return p_value < _FALSE_ALARM_RISK


def _report_errors(sample: _Sample, rows: list[_Row], rerun: _Results) -> RepeatSample:
    results = (rerun[row["key"]] for row in rows)
    first_error = next(result.error for result in results if isinstance(result, EpisodeError))
    return _report(sample, "errors", len(rows), error=first_error.rstrip("."))


def _report(sample: _Sample, result: str, episodes: int, **details: object) -> RepeatSample:
    checkpoint = sample.checkpoint
    fields = {
        "task": checkpoint.task,
        "checkpoint": checkpoint.name,
        "checkpoint_sha256": checkpoint.sha256,
        "result": result,
        "episodes": episodes,
    }
    return RepeatSample.model_validate(fields | details)
