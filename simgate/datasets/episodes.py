"""Roll out a dataset's episodes and write them. An interrupted export resumes after its last whole file.

A *group* is one episode, or an episode and its twin. Groups are written a file at a time, and run a *round* of one or
more files at a time.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from simgate.datasets.coco import CocoWriter
from simgate.datasets.failure_boundary import FailureBoundary
from simgate.datasets.features import BOXES, SEGMENTATION, Features
from simgate.datasets.lerobot import LeRobotEpisode, LeRobotWriter, WritePosition
from simgate.datasets.mixing import RealEpisodeMixer
from simgate.datasets.plan import DatasetEpisode, DatasetPlan, check_error_share
from simgate.engines.catalogue import ENGINES
from simgate.errors import InputError
from simgate.evidence.cards import DatasetCard, DatasetCounts
from simgate.gate.checks.leaks import SEED
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.capture import REWARD
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.traces import TracedOutcome
from simgate.rollout.runner import OnProgress
from simgate.system.terminal import episode_bar, note
from simgate.system.text import count
from simgate.workspace.storage import Record

# Which episodes share a file follows from the recipe alone, so that any machine writes the same dataset.
_FILE_EPISODES = 512
_FILE_BYTES = 192 * 2**20
_ROUND_BYTES = 2**30

GroupResults = list[tuple[DatasetEpisode, Outcome | EpisodeError]]
"""Each episode of one group, with its result."""


class ExportProgress(Record):
    """How far an export has got. It is saved after each file."""

    edges: dict[str, FailureBoundary]
    """The failure boundaries that the pilot found, by scenario."""
    deals: int = 0
    """The number of groups that have been written or left out."""
    real: int = 0
    """The number of real episodes that have been written."""
    place: WritePosition = WritePosition()
    """The end of all that has been written."""
    synthetic: WritePosition = WritePosition()
    """The end of the synthetic episodes, which come before the real ones."""
    counts: dict[str, DatasetCounts] = {}  # noqa: RUF012 (pydantic copies defaults)
    """What has been written of each scenario."""
    left_out: dict[str, int] = {}  # noqa: RUF012
    """The number of episodes that were left out, by reason."""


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

        checkpoint = plan.resolved.checkpoint
        expert = plan.resolved.expert
        expert_drives = recipe.drive == "expert"
        driver = expert if expert_drives else checkpoint
        assert driver
        self._driver = driver
        self._labeller = None if expert_drives else expert
        self._prompt = recipe.prompt or (checkpoint or driver).manifest.prompt or plan.resolved.task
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
        writer = _ResumableWriter(self._plan, self._features, self._mixer, self._prompt, folder, scratch)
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
        served = set()
        for policy in (self._driver, self._labeller):
            if policy and policy.manifest.server and policy.manifest.server.command:
                served.add(policy.sha256)
        if len(served) > self._plan.workspace.settings.rollout.servers:
            raise InputError("The checkpoint and the expert both need a server at once. Set rollout.servers to 2.")

    def _groups_per_file(self) -> int:
        episodes = min(_FILE_EPISODES, _FILE_BYTES // self._features.episode_bytes)
        return max(episodes // self._plan.group_size, 1)

    def _files_per_round(self) -> int:
        """Return how many whole files fit both in memory and, off a cluster, in the workers' slots."""
        plan = self._plan
        settings = plan.workspace.settings.rollout
        engine = ENGINES[plan.runtime.engine]
        default_batch = engine.default_batch(plan.runtime.device)
        slots = (settings.workers or engine.default_workers()) * (settings.batch or default_batch)
        episodes = _ROUND_BYTES // self._features.episode_bytes
        if not plan.workspace.cluster:
            episodes = min(slots, episodes)
        episodes_per_file = self._groups_per_file() * plan.group_size
        return max(episodes // episodes_per_file, 1)

    def _roll_out(self, writer: "_ResumableWriter") -> None:
        """Run the groups that remain. A thread writes each round while the next one runs."""
        plan = self._plan
        per_file = self._groups_per_file()
        per_round = per_file * self._files_per_round()
        boundaries = writer.progress.edges
        errors: list[str] = []
        writing: Future[None] | None = None
        with episode_bar(plan.runtime.engine) as show_progress, ThreadPoolExecutor(1) as thread:
            for start in range(writer.progress.deals, plan.group_count, per_round):
                stop = min(start + per_round, plan.group_count)
                groups = [plan.draw_group(number, boundaries) for number in range(start, stop)]
                results = self._run_round(groups, start * plan.group_size, show_progress)
                errors.extend(_errors_in(results))
                check_error_share(errors, stop * plan.group_size)
                if writing:
                    writing.result()
                files = [results[first : first + per_file] for first in range(0, len(results), per_file)]
                del results  # `files` is then the only reference, so each file's traces are freed once written.
                writing = thread.submit(writer.add_round, files)
            if writing:
                writing.result()

    def _run_round(
        self, groups: Sequence[list[DatasetEpisode]], episodes_before: int, show_progress: OnProgress
    ) -> list[GroupResults]:
        """Run the groups' episodes, and return the results in the groups' order."""
        plan = self._plan
        planned = [episode for group in groups for episode in group]

        # The scenarios take turns, and so do the workers. Sorting by scenario gives each worker the same mix.
        def sort_key(index: int) -> tuple[str, bool, bool]:
            episode = planned[index]
            return episode.scenario_id, episode.on_edge, episode.is_twin

        run_order = sorted(range(len(planned)), key=sort_key)
        episodes = [Episode(self._driver, planned[index].draw) for index in run_order]
        settings = plan.workspace.settings.rollout
        capture = self._features.capture
        results: dict[int, Outcome | EpisodeError] = {}
        running = dispatch_episodes(episodes, plan.runtime, settings, plan.workspace, capture, self._labeller)
        with closing(running):
            for position, result in running:
                results[run_order[position]] = result
                show_progress(episodes_before + len(results), plan.group_count * plan.group_size)

        finished = [(episode, results[index]) for index, episode in enumerate(planned)]
        return [finished[first : first + plan.group_size] for first in range(0, len(finished), plan.group_size)]


def _errors_in(groups: Sequence[GroupResults]) -> Iterator[str]:
    for group in groups:
        for _, result in group:
            if isinstance(result, EpisodeError):
                yield result.error


class _ResumableWriter:
    """Adds files of episodes to a dataset, and saves its progress after each.

    It starts from the progress that an earlier attempt saved in `scratch`. If there is none, it runs the plan's pilot.
    """

    def __init__(
        self,
        plan: DatasetPlan,
        features: Features,
        mixer: RealEpisodeMixer | None,
        prompt: str,
        folder: Path,
        scratch: Path,
    ) -> None:
        self._plan = plan
        self._features = features
        self._mixer = mixer
        self._prompt = prompt

        prompts = [prompt]
        if mixer:
            prompts += [mixer.prompt_of(episode) for episode in mixer.usable_episodes]
        self._lerobot = LeRobotWriter(
            folder=folder,
            features=features.by_key,
            fps=features.fps,
            tasks=list(dict.fromkeys(prompts)),
            lossy=plan.recipe.lossy,
        )
        has_labels = any(key.startswith((BOXES, SEGMENTATION)) for key in features.by_key)
        self._coco = CocoWriter(folder, scratch, features.objects, plan.recipe.coco_every) if has_labels else None

        self._progress_path = scratch / "progress.json"
        if self._progress_path.is_file():
            self.progress = ExportProgress.read(self._progress_path)
            note(f"Going on after {count(self.progress.place.episodes, 'episode')}")
        else:
            self.progress = ExportProgress(edges=plan.find_boundaries())
            self.progress.write(self._progress_path)

    def add_round(self, files: list[list[GroupResults]]) -> None:
        """Write each file of synthetic episodes. This empties `files` as it goes, to free their memory."""
        while files:
            self._add_synthetic_file(files.pop(0))

    def finish(self) -> None:
        """Add the real episodes, and then the metadata that makes the dataset whole."""
        if not self.progress.synthetic.episodes:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in self.progress.left_out.items())
            raise InputError(f"No episode is left: {reasons}.")
        if self._mixer:
            self._add_real_episodes(self._mixer)
        if self._coco:
            self._coco.finish(self.progress.synthetic.files, self._plan.name)
        self._lerobot.finish(self.progress.place, robot_type=self._plan.resolved.task)

    def _add_synthetic_file(self, groups: Sequence[GroupResults]) -> None:
        position = self.progress.place
        counts = dict(self.progress.counts)
        left_out = Counter(self.progress.left_out)
        episodes: list[LeRobotEpisode] = []
        for group in groups:
            reason = self._reason_to_leave_out(group)
            if reason:
                left_out[reason] += len(group)
                continue
            first_index = position.episodes + len(episodes)
            twin_indices = [first_index + 1, first_index] if len(group) == 2 else [None]
            for (planned, outcome), twin_index in zip(group, twin_indices, strict=True):
                assert isinstance(outcome, TracedOutcome)
                episode = self._to_lerobot(planned, outcome, twin_index)
                episodes.append(episode)
                before = counts.get(planned.scenario_id, DatasetCounts())
                counts[planned.scenario_id] = DatasetCounts(
                    episodes=before.episodes + 1,
                    frames=before.frames + episode.length,
                    on_edge=before.on_edge + planned.on_edge,
                    twins=before.twins + planned.is_twin,
                    successes=before.successes + outcome.success,
                    violations=before.violations + outcome.violates(self._plan.violation_limits),
                )

        if episodes:
            is_first_file = not position.episodes
            if self._mixer and is_first_file:
                self._mixer.check_magnitudes(episodes)
            if self._coco:
                self._coco.add(episodes, position)
            position = self._lerobot.add(episodes, position)
        self._save_progress(
            deals=self.progress.deals + len(groups),
            place=position,
            synthetic=position,
            counts=counts,
            left_out=dict(left_out),
        )

    def _reason_to_leave_out(self, group: GroupResults) -> str | None:
        """Return why the group is left out, if it is. A pair goes or stays whole. The card stores these words."""
        for _, result in group:
            if not isinstance(result, TracedOutcome):
                return "ended in an error"
            if not len(result.trace[REWARD]):
                return "were over at their start"
            if self._plan.recipe.only_good and not result.is_good(self._plan.violation_limits):
                return "failed or had a violation"
        return None

    def _to_lerobot(self, planned: DatasetEpisode, outcome: TracedOutcome, twin_index: int | None) -> LeRobotEpisode:
        metadata = {
            "origin": "synthetic",
            "scenario": planned.scenario_id,
            "seed": planned.draw.seed,
            "faults": planned.draw.faults_json,
            "on_edge": planned.on_edge,
            "twin": twin_index,
            "counterfactual": planned.is_twin,
            "success": outcome.success,
            "violation": outcome.violates(self._plan.violation_limits),
            "marks": [f"{SEED}{planned.draw.seed}"],
        }
        return LeRobotEpisode(
            frames=self._features.frames_of(outcome.trace, planned.draw),
            task=self._prompt,
            metadata=metadata,
            labels=self._features.pixel_labels(outcome.trace),
        )

    def _add_real_episodes(self, mixer: RealEpisodeMixer) -> None:
        total = mixer.episodes_needed(self.progress.synthetic.episodes)
        for numbers in self._real_files(mixer, total):
            position = self._lerobot.add([mixer.read_episode(number) for number in numbers], self.progress.place)
            self._save_progress(real=numbers[-1] + 1, place=position)

    def _real_files(self, mixer: RealEpisodeMixer, total: int) -> Iterator[list[int]]:
        """Yield the numbers of the real episodes that remain, a file at a time."""
        numbers = []
        file_bytes = 0
        for number in range(self.progress.real, total):
            numbers.append(number)
            file_bytes += mixer.source_episode(number).length * self._features.frame_bytes
            if file_bytes >= _FILE_BYTES or len(numbers) == _FILE_EPISODES:
                yield numbers
                numbers = []
                file_bytes = 0
        if numbers:
            yield numbers

    def _save_progress(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)
        self.progress.write(self._progress_path)
