"""Roll a dataset's episodes out, and write them. A run that was cut short goes on from its last whole file."""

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
from simgate.datasets.plan import DatasetEpisode, DatasetPlan, check_errors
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

_FILE_EPISODES, _FILE_BYTES, _ROUND_BYTES = 512, 192 << 20, 1 << 30
"""A file's episodes follow from the recipe alone, so that any machine writes the same dataset."""
Ran = list[tuple[DatasetEpisode, Outcome | EpisodeError]]
"""An episode, or a pair."""


class ExportProgress(Record):
    edges: dict[str, FailureBoundary]
    deals: int = 0
    real: int = 0
    place: WritePosition = WritePosition()
    synthetic: WritePosition = WritePosition()
    counts: dict[str, DatasetCounts] = {}  # noqa: RUF012 (pydantic copies defaults)
    left_out: dict[str, int] = {}  # noqa: RUF012


class EpisodeExporter:
    def __init__(self, plan: DatasetPlan) -> None:
        self._plan, self._features, chosen = plan, Features(plan), plan.chosen
        self._mix = RealEpisodeMixer(plan, self._features, chosen.recipe.real) if chosen.recipe.real else None
        if (chosen.recipe.lossy or "coco_every" in chosen.recipe.written) and not self._features.capture.images:
            raise InputError("--lossy and --coco-every are for images, and it has none. Ask for them with --images.")
        expert_drives = chosen.recipe.drive == "expert"
        driver, self._labeller = (chosen.expert, None) if expert_drives else (chosen.checkpoint, chosen.expert)
        assert driver
        self._driver = driver
        self._prompt = chosen.recipe.prompt or (chosen.checkpoint or driver).manifest.prompt or chosen.task
        served = {
            one.sha256
            for one in (driver, self._labeller)
            if one and one.manifest.server and one.manifest.server.command
        }
        if len(served) > plan.workspace.settings.rollout.servers:
            raise InputError("The checkpoint and the expert both need a server at once. Set rollout.servers to 2.")

    @property
    def key(self) -> str:
        mix = self._mix
        return self._plan.key(mix and [mix.real.sha256, [sorted(one.marks) for one in mix.takes]])

    def write(self, folder: Path, scratch: Path) -> Callable[..., DatasetCard]:
        """Returns what makes its card."""
        plan, features, recipe, mix = self._plan, self._features, self._plan.chosen.recipe, self._mix
        tasks = dict.fromkeys([self._prompt, *(one.task or plan.chosen.task for one in (mix.takes if mix else ()))])
        self._writer, self._saved = (
            LeRobotWriter(folder, features.all, features.fps, list(tasks), recipe.lossy),
            scratch / "progress.json",
        )
        labelled = any(key.startswith((BOXES, SEGMENTATION)) for key in features.all)
        self._coco = CocoWriter(folder, scratch, features.things, recipe.coco_every) if labelled else None
        if self._saved.is_file():
            self._done = ExportProgress.read(self._saved)
            note(f"Going on after {count(self._done.place.episodes, 'episode')}")
        else:
            self._done = ExportProgress(edges=plan.find_edges())
            self._done.write(self._saved)
        self._roll_out()
        if not self._done.synthetic.episodes:
            raise InputError(
                f"No episode is left: {', '.join(f'{n:,} {why}' for why, n in self._done.left_out.items())}."
            )
        if mix:
            self._add_real(mix)
        done = self._done
        if self._coco:
            self._coco.finish(done.synthetic.files, plan.name)
        self._writer.finish(done.place, plan.chosen.task)
        facts = {"episodes": done.place.episodes, "frames": done.place.frames, "left_out": done.left_out}
        return partial(plan.card, done.edges, done.counts, real=mix and mix.told(done.real), **facts)

    def _sizes(self) -> tuple[int, int]:
        """The deals in a file, and in a round, which is as many whole files as the workers have room for."""
        plan, settings, engine = self._plan, self._plan.workspace.settings.rollout, ENGINES[self._plan.runtime.engine]
        episode_bytes, batch = self._features.frame_bytes * plan.spec.ticks, engine.default_batch(plan.runtime.device)
        in_file = max(min(_FILE_EPISODES, _FILE_BYTES // episode_bytes) // plan.dealt, 1)
        room, most = (
            (settings.workers or engine.default_workers()) * (settings.batch or batch),
            _ROUND_BYTES // episode_bytes,
        )
        return in_file, in_file * max(
            (most if plan.workspace.cluster else min(room, most)) // (in_file * plan.dealt), 1
        )

    def _roll_out(self) -> None:
        """One round is written while the next one runs."""
        plan, (in_file, in_round), errors = self._plan, self._sizes(), list[str]()
        writing: Future[None] | None = None
        with episode_bar(plan.runtime.engine) as show, ThreadPoolExecutor(1) as thread:
            for first in range(self._done.deals, plan.deals, in_round):
                last = min(first + in_round, plan.deals)
                deals = [plan.deal(number, self._done.edges) for number in range(first, last)]
                ran = self._run(deals, first * plan.dealt, show)
                errors += (result.error for deal in ran for _, result in deal if isinstance(result, EpisodeError))
                check_errors(errors, last * plan.dealt)
                if writing:
                    writing.result()
                writing = thread.submit(self._add_round, [ran[at : at + in_file] for at in range(0, len(ran), in_file)])
                del ran
            if writing:
                writing.result()

    def _run(self, deals: Sequence[list[DatasetEpisode]], before: int, show: OnProgress) -> list[Ran]:
        """Workers are dealt episodes in turn, as the scenarios are. Sorted by scenario, each gets the same mix."""
        plan, dealt, results = self._plan, [one for deal in deals for one in deal], dict[int, Outcome | EpisodeError]()
        order = sorted(
            range(len(dealt)), key=lambda at: (dealt[at].lesson.scenario.id, dealt[at].on_edge, dealt[at].is_twin)
        )
        wanted, settings = [Episode(self._driver, dealt[at].draw) for at in order], plan.workspace.settings.rollout
        with closing(
            dispatch_episodes(wanted, plan.runtime, settings, plan.workspace, self._features.capture, self._labeller)
        ) as running:
            for index, result in running:
                results[order[index]] = result
                show(before + len(results), plan.deals * plan.dealt)
        return [[(one, results[at * plan.dealt + i]) for i, one in enumerate(deal)] for at, deal in enumerate(deals)]

    def _add_round(self, files: list[list[Ran]]) -> None:
        while files:
            self._add_synthetic(files.pop(0))

    def _add_synthetic(self, deals: Sequence[Ran]) -> None:
        done, episodes = self._done, list[LeRobotEpisode]()
        counts, left_out = dict(done.counts), Counter(done.left_out)
        for ran in deals:
            if why := self._unfit(ran):
                left_out[why] += len(ran)
                continue
            first = done.place.episodes + len(episodes)
            for place, (dealt, outcome) in enumerate(ran):
                assert isinstance(outcome, TracedOutcome)
                episodes.append(episode := self._episode(dealt, outcome, first + 1 - place if ran[1:] else None))
                more = (
                    1,
                    episode.length,
                    dealt.on_edge,
                    dealt.is_twin,
                    outcome.success,
                    outcome.violates(self._plan.limits),
                )
                before = counts.get(name := dealt.lesson.scenario.id, DatasetCounts())
                counts[name] = DatasetCounts(**{key: had + new for (key, had), new in zip(before, more, strict=True)})
        if self._mix and episodes and not done.place.episodes:
            self._mix.check_sizes(episodes)
        if self._coco and episodes:
            self._coco.add(episodes, done.place)
        now = self._writer.add(episodes, done.place) if episodes else done.place
        self._save(deals=done.deals + len(deals), place=now, synthetic=now, counts=counts, left_out=dict(left_out))

    def _unfit(self, ran: Ran) -> str | None:
        """A pair goes or stays whole."""
        for _, result in ran:
            if not isinstance(result, TracedOutcome):
                return "ended in an error"
            if not len(result.trace[REWARD]):
                return "were over at their start"
            if self._plan.chosen.recipe.only_good and not result.is_good(self._plan.limits):
                return "failed or had a violation"
        return None

    def _episode(self, dealt: DatasetEpisode, outcome: TracedOutcome, twin: int | None) -> LeRobotEpisode:
        facts = {
            "origin": "synthetic",
            "scenario": dealt.lesson.scenario.id,
            "seed": dealt.draw.seed,
            "faults": dealt.draw.faults_json,
            "on_edge": dealt.on_edge,
            "twin": twin,
            "counterfactual": dealt.is_twin,
            "success": outcome.success,
            "violation": outcome.violates(self._plan.limits),
            "marks": [f"{SEED}{dealt.draw.seed}"],
        }
        frames = self._features.of_episode(outcome.trace, dealt.draw)
        return LeRobotEpisode(frames, self._prompt, facts, self._features.labels(outcome.trace))

    def _add_real(self, mix: RealEpisodeMixer) -> None:
        for numbers in self._real_files(mix, mix.count(self._done.synthetic.episodes)):
            place = self._writer.add([mix.episode(number) for number in numbers], self._done.place)
            self._save(real=numbers[-1] + 1, place=place)

    def _real_files(self, mix: RealEpisodeMixer, episodes: int) -> Iterator[list[int]]:
        numbers, size = [], 0
        for number in range(self._done.real, episodes):
            numbers.append(number)
            size += mix.take(number).length * self._features.frame_bytes
            if size >= _FILE_BYTES or len(numbers) == _FILE_EPISODES or number == episodes - 1:
                yield numbers
                numbers, size = [], 0

    def _save(self, **changes: object) -> None:
        self._done = self._done.model_copy(update=changes)
        self._done.write(self._saved)
