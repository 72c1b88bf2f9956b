"""Mix real episodes in with a dataset's synthetic ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.datasets.features import REAL, Features
from simgate.datasets.held_out import require_trainable_episodes
from simgate.datasets.lerobot import INDEX_FEATURES, LeRobotEpisode
from simgate.datasets.matching import FeatureMatch, quantity_of
from simgate.datasets.plan import DatasetPlan
from simgate.datasets.recipe import RealDataSource
from simgate.datasets.recorded import RealEpisode, RecordedDataset
from simgate.errors import InputError
from simgate.evidence.cards import NamedCheckpoint, RealShare
from simgate.rollout.loop.capture import ACTION, SENT
from simgate.system.hashing import derive_seed
from simgate.system.text import count

Peaks = dict[str, list[float]]
"""The largest absolute value in each column, by feature."""

_OTHER_UNIT_RATIO = 25.0
"""Magnitudes that differ by this factor suggest different units. Degrees are 57 times radians."""
_NEGLIGIBLE_MAGNITUDE = 1e-6
_MAGNITUDE_SAMPLE_EPISODES = 8


class RealEpisodeMixer:
    """Supplies a recorded dataset's episodes in the synthetic dataset's form.

    Making one refuses recordings that do not match the synthetic features, or that lack a file which will be needed.
    """

    def __init__(self, plan: DatasetPlan, features: Features, source: RealDataSource) -> None:
        self._plan = plan
        self._features = features
        self._source = source
        self.dataset = RecordedDataset(plan.workspace.root / source.path)
        self._match = FeatureMatch(features, self.dataset, source)
        if self._match.problems:
            raise InputError("\n  ".join([f"{self.dataset.folder} cannot be mixed in:", *self._match.problems]))
        self._real_keys = list(self._match.real_keys.values())

        self.usable_episodes = sorted(
            require_trainable_episodes(plan.workspace, self.dataset),
            key=lambda episode: derive_seed(plan.name, "real", episode.index),
        )
        """The episodes that are not held out, shuffled in a way that the dataset's name decides."""
        synthetic = sum(episode.is_synthetic for episode in self.usable_episodes)
        if synthetic:
            raise InputError(f"{self.dataset.folder} is not real: it marks {count(synthetic, 'episode')} as synthetic.")
        for episode in self.usable_episodes[: self.episodes_needed(plan.recipe.episodes)]:
            self.dataset.check_files_exist(episode, self._real_keys)
        unlabelled = sum(not episode.task.strip() for episode in self.usable_episodes)
        if unlabelled and not plan.resolved.only_task:
            raise InputError(
                f"{self.dataset.folder} has no instruction for {count(unlabelled, 'episode')}, "
                "so nothing says which of the dataset's tasks they show. Give each its `tasks`."
            )

    def episodes_needed(self, synthetic_episodes: int) -> int:
        """Return how many real episodes make up the recipe's share of the dataset. It is at least one."""
        share = self._source.share
        return max(round(synthetic_episodes * share / (1 - share)), 1)

    def source_episode(self, number: int) -> RealEpisode:
        """Return the recording behind the dataset's real episode `number`. If there are too few, they take turns."""
        return self.usable_episodes[number % len(self.usable_episodes)]

    def instruction_of(self, episode: RealEpisode) -> str:
        """Return the recording's own instruction, or else the task's name."""
        return episode.task or self._plan.tasks[0].name

    def read_episode(self, number: int) -> LeRobotEpisode:
        """Read the dataset's real episode `number`. Features that only a simulator knows are zero."""
        episode = self.source_episode(number)
        recorded = self.dataset.read(episode, self._real_keys)
        frames = self._features.blank_frames(episode.length)
        for key, real_key in self._match.real_keys.items():
            values = recorded[real_key]
            if values.shape != frames[key].shape:
                raise InputError(
                    f"{self.dataset.folder}: {real_key} of the episode {episode.index} is not of the stated shape."
                )
            if key in self._match.real_columns:
                values = values[:, self._match.real_columns[key]]
            frames[key][:] = values
        frames[SENT][:] = frames[ACTION]
        frames[REAL][:] = True
        metadata = {
            "origin": "real",
            "source": self.dataset.name,
            "source_episode": episode.index,
            "marks": sorted(episode.fingerprints),
        }
        return LeRobotEpisode(frames=frames, instructions={0: self.instruction_of(episode)}, metadata=metadata)

    def raise_peaks(self, peaks: Peaks, synthetic: Sequence[LeRobotEpisode]) -> Peaks:
        """Return the peaks of the synthetic episodes so far, given those before these episodes."""
        return {
            key: np.maximum(peaks.get(key, 0.0), np.nan_to_num(_peak_magnitudes(synthetic, key))).tolist()
            for key in self._match.real_columns
        }

    def check_magnitudes(self, peaks: Peaks) -> None:
        """Refuse real values that are far larger or smaller than the synthetic ones, as a misstated unit makes them."""
        sample_size = min(len(self.usable_episodes), _MAGNITUDE_SAMPLE_EPISODES)
        real = [self.read_episode(number) for number in range(sample_size)]
        if not self._source.check_sizes:
            return
        for key in self._match.real_columns:
            quantities = np.array([quantity_of(name) for name in self._features.by_key[key].names or ()])
            real_peaks = _peak_magnitudes(real, key)
            synthetic_peaks = np.array(peaks[key])
            for quantity in dict.fromkeys(quantities.tolist()):
                real_peak = float(real_peaks[quantities == quantity].max())
                synthetic_peak = float(synthetic_peaks[quantities == quantity].max())
                if _looks_like_another_unit(real_peak, synthetic_peak):
                    raise InputError(
                        f"{self.dataset.folder} cannot be mixed in: "
                        f"its {quantity} reaches {real_peak:.3g}, and ours {synthetic_peak:.3g}, "
                        "which looks like another unit. If it is not, put `check_sizes: false` under `real` in "
                        f"datasets/recipes/{self._plan.name}.yaml, and export it by its --name alone."
                    )

    def summarise(self, episodes_written: int) -> RealShare:
        """Describe the real episodes for the dataset's card."""
        used_keys = {*self._real_keys, *INDEX_FEATURES}
        return RealShare(
            source=NamedCheckpoint(name=self.dataset.name, sha256=self.dataset.sha256),
            episodes=episodes_written,
            distinct=min(episodes_written, len(self.usable_episodes)),
            frames=sum(self.source_episode(number).length for number in range(episodes_written)),
            held_out=len(self.dataset.episodes) - len(self.usable_episodes),
            unused=tuple(key for key in self.dataset.shapes if key not in used_keys),
        )


def _peak_magnitudes(episodes: Sequence[LeRobotEpisode], key: str) -> NDArray[Any]:
    """Return the largest absolute value in each column of a feature."""
    peaks: NDArray[Any] = np.max([np.abs(episode.frames[key]).max(axis=0) for episode in episodes], axis=0)
    return peaks


def _looks_like_another_unit(real_peak: float, synthetic_peak: float) -> bool:
    is_comparable = min(real_peak, synthetic_peak) > _NEGLIGIBLE_MAGNITUDE
    return is_comparable and not 1 / _OTHER_UNIT_RATIO < real_peak / synthetic_peak < _OTHER_UNIT_RATIO
