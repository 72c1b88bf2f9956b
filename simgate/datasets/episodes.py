"""Roll out a dataset's episodes and write them. An interrupted export resumes after its last whole file.

A *group* is one episode, or an episode and its twin. Groups are written a file at a time, and run a *round* of one or
more files at a time. A file has the groups of one task.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from simgate.datasets import resumable
from simgate.datasets.features import Features
from simgate.datasets.lerobot_v21 import check_fits_v21
from simgate.datasets.mixing import RealEpisodeMixer
from simgate.datasets.plan import Boundaries, DatasetPlan, check_error_share
from simgate.datasets.resolving import DatasetTask
from simgate.datasets.resumable import GroupResults, ResumableWriter
from simgate.engines.catalogue import ENGINES
from simgate.errors import InputError
from simgate.evidence.cards import DatasetCard
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.runner import OnProgress
from simgate.rollout.runtime import Runtime
from simgate.system.terminal import episode_bar

_ROUND_BYTES = 2**30


@dataclass(frozen=True)
class _Round:
    task: DatasetTask
    numbers: range
    """The numbers of its groups within the task."""
    episodes_before: int


class EpisodeExporter:
    """Runs a plan's episodes and writes them as a LeRobot dataset."""

    def __init__(self, plan: DatasetPlan) -> None:
        recipe = plan.recipe
        self._plan = plan
        self._features = Features(plan)
        self._mixer = RealEpisodeMixer(plan, self._features, recipe.real) if recipe.real else None
        has_image_options = recipe.lossy or "coco_every" in recipe.stored_keys
        if has_image_options and not self._features.capture.images:
            raise InputError(
                "--lossy and --coco-every are for images, and the dataset has none. Ask for them with --images."
            )
        if recipe.lerobot == "v2.1":
            check_fits_v21(self._features.by_key)
        self._check_servers()

    @property
    def key(self) -> str:
        """A hash of everything that determines the dataset."""
        if not self._mixer:
            return self._plan.key(None)
        real_sha256 = self._mixer.dataset.sha256
        fingerprints = [sorted(episode.fingerprints) for episode in self._mixer.usable_episodes]
        return self._plan.key([real_sha256, fingerprints])

    def write(self, folder: Path, scratch: Path) -> Callable[..., DatasetCard]:
        """Write the dataset in `folder`, and return a function that makes its card from its hashes."""
        writer = ResumableWriter(self._plan, self._features, self._mixer, folder, scratch)
        self._roll_out(writer)
        writer.finish()
        progress = writer.progress
        return partial(
            self._plan.make_card,
            progress.edges,
            progress.counts,
            real=self._mixer.summarise(progress.real) if self._mixer else None,
            episodes=progress.place.episodes,
            frames=progress.place.frames,
            left_out=progress.left_out,
        )

    def _check_servers(self) -> None:
        for task in self._plan.tasks:
            served = set()
            for policy in self._driver_and_labeller(task):
                if policy and policy.manifest.server and policy.manifest.server.command:
                    served.add(policy.sha256)
            if len(served) > self._plan.workspace.settings.rollout.servers:
                raise InputError("The checkpoint and the expert both need a server at once. Set rollout.servers to 2.")

    def _driver_and_labeller(self, task: DatasetTask) -> tuple[Checkpoint, Checkpoint | None]:
        """Return the policy that controls the robot, and the expert if it only says what it would have done."""
        if self._plan.recipe.drive == "expert":
            assert task.expert
            return task.expert, None
        assert task.checkpoint
        return task.checkpoint, task.expert

    def _groups_per_file(self) -> int:
        episodes = min(resumable.FILE_EPISODES, resumable.FILE_BYTES // self._features.episode_bytes)
        return max(episodes // self._plan.group_size, 1)

    def _files_per_round(self, runtime: Runtime) -> int:
        """Return how many whole files fit both in memory and, off a cluster, in the workers' slots."""
        plan = self._plan
        settings = plan.workspace.settings.rollout
        engine = ENGINES[runtime.engine]
        default_batch = engine.default_batch(runtime.device)
        slots = (settings.workers or engine.default_workers()) * (settings.batch or default_batch)
        episodes = _ROUND_BYTES // self._features.episode_bytes
        if not plan.workspace.cluster:
            episodes = min(slots, episodes)
        episodes_per_file = self._groups_per_file() * plan.group_size
        return max(episodes // episodes_per_file, 1)

    def _rounds(self, groups_done: int) -> Iterator[_Round]:
        """Yield the rounds that remain. The tasks come one after another, so that each builds its environments once."""
        plan = self._plan
        groups_before = 0
        for task in plan.tasks:
            group_count = plan.group_counts[task.name]
            per_round = self._groups_per_file() * self._files_per_round(plan.runtimes[task.name])
            for start in range(max(groups_done - groups_before, 0), group_count, per_round):
                numbers = range(start, min(start + per_round, group_count))
                yield _Round(task, numbers, episodes_before=(groups_before + start) * plan.group_size)
            groups_before += group_count

    def _roll_out(self, writer: ResumableWriter) -> None:
        """Run the groups that remain. A thread writes each round while the next one runs."""
        plan = self._plan
        per_file = self._groups_per_file()
        boundaries = writer.progress.edges
        errors_by_task: dict[str, list[str]] = defaultdict(list)
        writing: Future[None] | None = None
        engines = ", ".join(dict.fromkeys(runtime.engine for runtime in plan.runtimes.values()))
        with episode_bar(engines) as show_progress, ThreadPoolExecutor(1) as thread:
            for next_round in self._rounds(writer.progress.deals):
                task = next_round.task
                results = self._run_round(next_round, boundaries, show_progress)
                errors_by_task[task.name].extend(_errors_in(results))
                check_error_share(task.name, errors_by_task[task.name], next_round.numbers.stop * plan.group_size)
                if writing:
                    writing.result()
                files = [results[first : first + per_file] for first in range(0, len(results), per_file)]
                del results  # `files` is then the only reference, so each file's traces are freed once written.
                writing = thread.submit(writer.add_round, task, files)
            if writing:
                writing.result()

    def _run_round(self, next_round: _Round, boundaries: Boundaries, show_progress: OnProgress) -> list[GroupResults]:
        """Run a round's episodes, and return the results in the order of its groups."""
        plan = self._plan
        task = next_round.task
        planned = [episode for number in next_round.numbers for episode in plan.draw_group(task, number, boundaries)]

        # The scenarios take turns, and so do the workers. Sorting by scenario gives each worker the same mix.
        def sort_key(index: int) -> tuple[str, bool, bool]:
            episode = planned[index]
            return episode.scenario_id, episode.on_edge, episode.is_twin

        run_order = sorted(range(len(planned)), key=sort_key)
        driver, labeller = self._driver_and_labeller(task)
        episodes = [Episode(driver, planned[index].draw) for index in run_order]
        settings = plan.workspace.settings.rollout
        capture = self._features.capture
        results: dict[int, Outcome | EpisodeError] = {}
        running = dispatch_episodes(episodes, plan.runtimes[task.name], settings, plan.workspace, capture, labeller)
        with closing(running):
            for position, result in running:
                results[run_order[position]] = result
                show_progress(next_round.episodes_before + len(results), plan.group_count * plan.group_size)

        finished = [(episode, results[index]) for index, episode in enumerate(planned)]
        return [finished[first : first + plan.group_size] for first in range(0, len(finished), plan.group_size)]


def _errors_in(groups: Sequence[GroupResults]) -> Iterator[str]:
    for group in groups:
        for _, result in group:
            if isinstance(result, EpisodeError):
                yield result.error
