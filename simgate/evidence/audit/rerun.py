"""Run a restored decision's episodes again, as far as the installed release still runs them as they ran then."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from simgate.errors import InputError
from simgate.evidence.audit.comparison import EXACT, ROUNDED, STATISTICAL
from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.episodes import all_episodes
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.behaviour import episode_versions
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.rollout.table import EPISODES
from simgate.scenarios.draws import PROBE
from simgate.scenarios.suite import Suite
from simgate.system.terminal import episode_bar
from simgate.system.text import some
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import kept_workers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import inside


class EpisodeRerun:
    """`upgraded` are the parts of simgate that have another version than the decision had."""

    def __init__(self, scratch: WorkspaceFolder, runtimes: Mapping[str, Runtime], upgraded: Collection[str]) -> None:
        self._scratch = scratch
        self._upgraded = set(upgraded)
        self.stored = EPISODES.read(scratch.results.episodes)
        self.notes: list[str] = []
        self.repeats = pl.lit(STATISTICAL)
        """For a table of episodes: how closely each must repeat."""
        self._ran = [EPISODES.of()]
        lineups = Lineups.read(scratch.results.lineup).tasks
        self.episodes = pl.concat(self._of_task(lineup, runtimes[lineup.task]) for lineup in lineups)
        """Those that were run again, and the stored ones in place of those that could not be."""

    @property
    def ran(self) -> pl.DataFrame:
        return pl.concat(self._ran)

    def _of_task(self, lineup: Lineup, used: Runtime) -> pl.DataFrame:
        task = lineup.task
        if used.engine == IMPORTED:
            self.notes.append(f"The episodes of {task} were imported, so they cannot be run again.")
            return self.stored.filter(task=task)
        if self._is_upgraded(task, used, ()):
            return self.stored.filter(task=task)
        self._expect_repeats(lineup, used)
        used = used.with_facts(task, tasks_of(self._scratch).specs)
        tables = []
        if used.other and not self._is_installed(task, used.other):
            self.notes.append(f"{used.other.engine} is not installed, so its probe was not run again.")
            tables.append(self.stored.filter(task=task, use=f"{PROBE}/{OTHER_ENGINE}"))
            used = used.model_copy(update={"other": None})
        settings = self._scratch.settings
        with kept_workers(), episode_bar(used.engine) as show:

            def look(runtime: Runtime, orders: Sequence[EpisodeRequest]) -> pl.DataFrame:
                outdated = [order for order in orders if self._is_upgraded(task, runtime, _faults_of(order))]
                current = [order for order in orders if order not in outdated]
                self._ran.append(roll_out(self._scratch, current, runtime, settings.rollout, show).episodes)
                return pl.concat([self._ran[-1], *map(self._as_stored, outdated)])

            suite = Suite.read(self._scratch.results.suite)
            return pl.concat([all_episodes(suite, _moved(lineup), used, settings.gate, look), *tables])

    def _is_upgraded(self, task: str, runtime: Runtime, faults: Collection[str]) -> bool:
        return not self._upgraded.isdisjoint(episode_versions([task], [runtime.engine], faults))

    def _as_stored(self, order: EpisodeRequest) -> pl.DataFrame:
        return self.stored.filter(
            pl.col("index").is_between(order.first, order.count, closed="left"),
            scenario=order.scenario.id,
            checkpoint_sha256=order.checkpoint.sha256,
            use=order.use,
        )

    def _expect_repeats(self, lineup: Lineup, used: Runtime) -> None:
        task = lineup.task
        try:
            here = self._runtime_here(task, used)
        except InputError as error:
            raise InputError(f"{error} With --no-rerun, the stored episodes are judged without it.") from error
        changed = [f"{name} (it was {used.versions[name]})" for name in here.other_packages(used)]
        if here.device != used.device:
            changed.append("device")
        if here.task_sha256 != used.task_sha256:
            changed.append("build of the task's code or of a package that it imports")
        if changed:
            note = f"Here {task} runs with another {some(changed)}, so its episodes need agree only statistically."
            self.notes.append(note)
            return
        local = [checkpoint.sha256 for checkpoint in lineup.distinct() if used.repeats_with(checkpoint) == "exact"]
        is_exact = pl.col("checkpoint_sha256").is_in(local) & (pl.col("use") != f"{PROBE}/{OTHER_ENGINE}")
        closeness = EXACT if used.ran_on(here.processor) else ROUNDED
        self.repeats = pl.when(is_exact, task=task).then(pl.lit(closeness)).otherwise(self.repeats)

    def _runtime_here(self, task: str, used: Runtime) -> Runtime:
        return find_runtime(
            self._scratch, task, used.engine if tasks_of(self._scratch)[task].source.is_batched else None
        )

    def _is_installed(self, task: str, used: Runtime) -> bool:
        try:
            self._runtime_here(task, used)
        except InputError:
            return False
        return True


def _faults_of(order: EpisodeRequest) -> list[str]:
    return [fault.name for fault in order.scenario.fault_specs]


def _moved(lineup: Lineup) -> Lineup:
    """Point it at where its checkpoints were restored."""
    data = lineup.model_dump()
    for checkpoint in filter(None, (data["candidate"], data["baseline"], *data["checkpoints"])):
        checkpoint["folder"] = inside(checkpoint["folder"])
    return Lineup.model_validate(data)
