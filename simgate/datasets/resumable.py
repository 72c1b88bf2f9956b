"""Add batches of episodes to a dataset, and save the progress after each so that an export can resume."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from simgate.datasets.coco import CocoWriter
from simgate.datasets.failure_boundary import FailureBoundary
from simgate.datasets.features import BOXES, SEGMENTATION, Features
from simgate.datasets.labels import labels_of
from simgate.datasets.lerobot import TASK_NAME, LeRobotEpisode, WritePosition
from simgate.datasets.lerobot_v21 import LeRobotV21Writer
from simgate.datasets.lerobot_v30 import LeRobotV30Writer
from simgate.datasets.mixing import Peaks, RealEpisodeMixer
from simgate.datasets.plan import DatasetEpisode, DatasetPlan
from simgate.datasets.resolving import DatasetTask
from simgate.errors import InputError
from simgate.evidence.cards import DatasetCounts
from simgate.gate.checks.leaks import SEED
from simgate.rollout.loop.capture import REWARD
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.traces import TracedOutcome
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.storage import Record

# Which episodes share a file follows from the recipe alone, so that any machine writes the same dataset.
FILE_EPISODES = 512
FILE_BYTES = 192 * 2**20
_WRITERS = {"v3.0": LeRobotV30Writer, "v2.1": LeRobotV21Writer}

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
    instructions: tuple[str, ...] = ()
    """The texts that label the frames, in the order of their indices."""
    peaks: Peaks = {}  # noqa: RUF012
    """The peaks of the synthetic values, if there are real ones to compare with them."""


class ResumableWriter:
    """Adds files of episodes to a dataset, and saves its progress after each.

    It starts from the progress that an earlier attempt saved in `scratch`. If there is none, it runs the plan's pilot.
    """

    def __init__(
        self,
        plan: DatasetPlan,
        features: Features,
        mixer: RealEpisodeMixer | None,
        folder: Path,
        scratch: Path,
    ) -> None:
        self._plan = plan
        self._features = features
        self._mixer = mixer

        self._lerobot = _WRITERS[plan.recipe.lerobot](
            folder=folder,
            scratch=scratch,
            features=features.by_key,
            fps=features.fps,
            lossy=plan.recipe.lossy,
            has_many_tasks=len(plan.tasks) > 1,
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

    def add_round(self, task: DatasetTask, files: list[list[GroupResults]]) -> None:
        """Write each file of synthetic episodes. This empties `files` as it goes, to free their memory."""
        while files:
            self._add_synthetic_file(task, files.pop(0))

    def finish(self) -> None:
        """Add the real episodes, and then the metadata that makes the dataset whole."""
        if not self.progress.synthetic.episodes:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in self.progress.left_out.items())
            raise InputError(f"No episode is left: {reasons}.")
        if self._mixer:
            self._add_real_episodes(self._mixer)
        if self._coco:
            self._coco.finish(self.progress.synthetic.files, self._plan.name)
        self._lerobot.finish(self.progress.place, self.progress.instructions, robot_type=self._plan.resolved.only_task)

    def _add_synthetic_file(self, task: DatasetTask, groups: Sequence[GroupResults]) -> None:
        position = self.progress.place
        counts = dict(self.progress.counts)
        left_out = Counter(self.progress.left_out)
        episodes: list[LeRobotEpisode] = []
        for group in groups:
            reason = self._reason_to_leave_out(task, group)
            if reason:
                left_out[reason] += len(group)
                continue
            first_index = position.episodes + len(episodes)
            twin_indices = [first_index + 1, first_index] if len(group) == 2 else [None]
            for (planned, outcome), twin_index in zip(group, twin_indices, strict=True):
                assert isinstance(outcome, TracedOutcome)
                episode = self._to_lerobot(task, planned, outcome, twin_index)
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

        instructions = self._instructions_with(text for episode in episodes for text in episode.instructions.values())
        peaks = self.progress.peaks
        if episodes:
            if self._mixer:
                peaks = self._mixer.raise_peaks(peaks, episodes)
                if self._plan.resolved.only_task and not position.episodes:
                    self._mixer.check_magnitudes(peaks)
            if self._coco:
                self._coco.add(episodes, position)
            position = self._lerobot.add(episodes, position, instructions)
        self._save_progress(
            deals=self.progress.deals + len(groups),
            place=position,
            synthetic=position,
            counts=counts,
            left_out=dict(left_out),
            instructions=instructions,
            peaks=peaks,
        )

    def _instructions_with(self, texts: Iterable[str]) -> tuple[str, ...]:
        """Return the dataset's instructions so far, followed by those of these texts that are new."""
        return tuple(dict.fromkeys([*self.progress.instructions, *texts]))

    def _reason_to_leave_out(self, task: DatasetTask, group: GroupResults) -> str | None:
        """Return why the group is left out, if it is. A pair goes or stays whole. The card stores these words."""
        for _, result in group:
            if not isinstance(result, TracedOutcome):
                return "ended in an error"
            if not len(result.trace[REWARD]):
                return "were over at their start"
            if not all(text.strip() for text in labels_of(self._plan.resolved, task, result).values()):
                return "had an empty instruction"
            if self._plan.recipe.only_good and not result.is_good(self._plan.violation_limits):
                return "failed or had a violation"
        return None

    def _to_lerobot(
        self, task: DatasetTask, planned: DatasetEpisode, outcome: TracedOutcome, twin_index: int | None
    ) -> LeRobotEpisode:
        metadata = {
            "origin": "synthetic",
            TASK_NAME: task.name,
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
            frames=self._features.frames_of(task, outcome.trace, planned.draw),
            instructions=labels_of(self._plan.resolved, task, outcome),
            metadata=metadata,
            labels=self._features.pixel_labels(outcome.trace),
        )

    def _add_real_episodes(self, mixer: RealEpisodeMixer) -> None:
        if not self._plan.resolved.only_task:  # The recordings may be of any task, so one file is too little to go by.
            mixer.check_magnitudes(self.progress.peaks)
        instructions = self._instructions_with(map(mixer.instruction_of, mixer.usable_episodes))
        total = mixer.episodes_needed(self.progress.synthetic.episodes)
        for numbers in self._real_files(mixer, total):
            episodes = [mixer.read_episode(number) for number in numbers]
            position = self._lerobot.add(episodes, self.progress.place, instructions)
            self._save_progress(real=numbers[-1] + 1, place=position, instructions=instructions)

    def _real_files(self, mixer: RealEpisodeMixer, total: int) -> Iterator[list[int]]:
        """Yield the numbers of the real episodes that remain, a file at a time."""
        numbers = []
        file_bytes = 0
        for number in range(self.progress.real, total):
            numbers.append(number)
            file_bytes += mixer.source_episode(number).length * self._features.frame_bytes
            if file_bytes >= FILE_BYTES or len(numbers) == FILE_EPISODES:
                yield numbers
                numbers = []
                file_bytes = 0
        if numbers:
            yield numbers

    def _save_progress(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)
        self.progress.write(self._progress_path)
