"""Real episodes among the synthetic ones, where the two mean the same."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from simgate.datasets.features import CAMERA, REAL, Features
from simgate.datasets.held_out import free_takes
from simgate.datasets.lerobot import LeRobotEpisode
from simgate.datasets.plan import DatasetPlan
from simgate.datasets.recipe import RealDataSource
from simgate.datasets.recorded import RealEpisode, RecordedDataset
from simgate.errors import InputError, suggest
from simgate.evidence.cards import NamedCheckpoint, RealShare
from simgate.policies.interface import same_unit
from simgate.rollout.loop.capture import ACTION, SENT, STATE
from simgate.system.hashing import derive_seed
from simgate.system.text import count, some

_OTHER_UNIT = 25.0
"""Degrees are 57 times radians."""
_SAMPLE = 8
_PLACES = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def order_of(ours: Sequence[str], theirs: Sequence[str], width: int, in_order: bool) -> list[int] | None:
    """Where each of our values is among theirs."""
    if sorted(ours) == sorted(theirs):
        return [theirs.index(name) for name in ours]
    return list(range(width)) if in_order and width == len(ours) else None


class RealEpisodeMixer:
    def __init__(self, plan: DatasetPlan, features: Features, told: RealDataSource) -> None:
        self._plan, self._features, self._told = plan, features, told
        self.real = real = RecordedDataset(plan.workspace.root / told.path)
        self._keys: dict[str, str] = {}
        """By our feature: theirs."""
        self._orders: dict[str, list[int]] = {}
        if problems := list(self._problems()):
            raise InputError("\n  ".join([f"{real.folder} cannot be mixed in:", *problems]))
        self.takes = sorted(free_takes(plan.workspace, real), key=lambda one: derive_seed(plan.name, "real", one.index))
        if synthetic := sum(one.row.get("origin") == "synthetic" for one in self.takes):
            raise InputError(f"{real.folder} is not real: it marks {count(synthetic, 'episode')} as synthetic.")
        for take in self.takes[: self.count(plan.chosen.recipe.episodes)]:
            real.check_whole(take, list(self._keys.values()))

    def _problems(self) -> Iterator[str]:
        real, ours, told = self.real, self._features.all, self._told
        if not math.isclose(real.fps, self._features.fps, rel_tol=5e-3):
            yield f"It has {real.fps:g} frames a second, and the task {self._features.fps:g}."
        for name in told.units.keys() - (named := {*self._features.state, STATE, ACTION}):
            yield f"--real-units: the dataset has no '{name}'. {suggest(name, named)}"
        for key in (key for key in ours if key == ACTION or key.startswith("observation.")):
            if key.startswith(CAMERA):
                yield from self._camera_problems(key)
            elif key not in real.shapes:
                yield f"It has no {key}."
            elif real.shapes[key] != ours[key].shape:
                hint = " Choose ours with --observations." * (key == STATE)
                yield f"Its {key} has the shape {list(real.shapes[key])}, and ours {list(ours[key].shape)}.{hint}"
            else:
                self._keys[key] = key
                yield from self._value_problems(key) if ours[key].names else ()
        for name in told.cameras.keys() - (
            cameras := {key.removeprefix(CAMERA) for key in ours if key.startswith(CAMERA)}
        ):
            yield f"--real-camera: the dataset has no '{name}'. {suggest(name, cameras)}"

    def _camera_problems(self, key: str) -> Iterator[str]:
        real, feature, name = self.real, self._features.all[key], key.removeprefix(CAMERA)
        pictures = [one for one, dtype in real.dtypes.items() if dtype in ("video", "image")]
        theirs = self._keys[key] = CAMERA + self._told.cameras.get(name, name).removeprefix(CAMERA)
        if theirs not in pictures:
            has = some(pictures) or "none"
            yield f"It has no {theirs}. Say which camera is ours with --real-camera {name}=NAME. It has: {has}."
        elif real.shapes[theirs] not in (feature.shape, (feature.shape[2], *feature.shape[:2])):
            yield f"Its {theirs} has the shape {list(real.shapes[theirs])}, and ours {list(feature.shape)}."
        elif feature.dtype == "image" and (
            real.dtypes[theirs],
            (real.stated(theirs, "info") or {}).get("depth_unit"),
        ) != ("image", "mm"):
            yield f"Its {theirs} must be stored as images, with the depth_unit mm."

    def _value_problems(self, key: str) -> Iterator[str]:
        feature, theirs = self._features.all[key], self.real.names(key)
        names = list(feature.names or ())
        if (order := order_of(names, theirs, len(names), self._told.in_order)) is None:
            yield (
                f"Its {key} holds {some(theirs, 8) or 'values with no names'}, and ours {some(names, 8)}. "
                "If they are the same, in that order, give --real-in-order."
            )
            return
        self._orders[key], stated = order, self.real.stated(key, "units")
        stated = stated if isinstance(stated, list) and len(stated) == len(names) else [stated] * len(names)
        problems, what = {}, "mode" if key == ACTION else "unit"
        for name, ours, place in zip(names, feature.units or (), order, strict=True):
            group = name.rpartition(".")[0]
            given = [
                str(one) for one in (self._told.units.get(group) or self._told.units.get(key), stated[place]) if one
            ]
            if not ours:
                problems[group] = f"The task's file does not state the {what} of {group}, so there is none to compare."
            elif not given:
                problems[group] = (
                    f"Nothing says the {what} of its {group}. If that is {ours}, give --real-units {group}={ours}."
                )
            elif other := [one for one in given if not same_unit(one, ours)]:
                problems[group] = f"The {what} of its {group} is {other[0]}, and ours is {ours}."
        yield from problems.values()

    def check_sizes(self, synthetic: Sequence[LeRobotEpisode]) -> None:
        """A unit that was stated wrongly shows in the numbers."""
        real, ours = [self.episode(number) for number in range(min(len(self.takes), _SAMPLE))], self._features.all
        for key in self._orders if self._told.check_sizes else ():
            groups = np.array([name.rpartition(".")[0] for name in ours[key].names or ()])
            sizes = [
                np.max([np.abs(one.frames[key]).max(axis=0) for one in side], axis=0) for side in (real, synthetic)
            ]
            for group in dict.fromkeys(groups.tolist()):
                theirs, own = (float(size[groups == group].max()) for size in sizes)
                if min(theirs, own) > 1e-6 and not 1 / _OTHER_UNIT < theirs / own < _OTHER_UNIT:
                    raise InputError(
                        f"{self.real.folder} cannot be mixed in: its {group} reaches {theirs:.3g}, and ours {own:.3g}, "
                        "which looks like another unit. If it is not, put `check_sizes: false` under `real` in "
                        f"datasets/recipes/{self._plan.name}.yaml, and export it by its --name alone."
                    )

    def count(self, synthetic: int) -> int:
        return max(round(synthetic * self._told.share / (1 - self._told.share)), 1)

    def take(self, number: int) -> RealEpisode:
        """Too few are used again, evenly."""
        return self.takes[number % len(self.takes)]

    def episode(self, number: int) -> LeRobotEpisode:
        """What only a simulator knows is zero."""
        take = self.take(number)
        read, frames = self.real.read(take, list(self._keys.values())), self._features.blank(take.length)
        for key, theirs in self._keys.items():
            if (values := read[theirs]).shape != frames[key].shape:
                raise InputError(
                    f"{self.real.folder}: {theirs} of the episode {take.index} is not of the stated shape."
                )
            frames[key][:] = values[:, self._orders[key]] if key in self._orders else values
        frames[SENT][:], frames[REAL][:] = frames[ACTION], True
        facts = {"origin": "real", "source": self.real.name, "source_episode": take.index, "marks": sorted(take.marks)}
        return LeRobotEpisode(frames, take.task or self._plan.chosen.task, facts)

    def told(self, episodes: int) -> RealShare:
        return RealShare(
            source=NamedCheckpoint(name=self.real.name, sha256=self.real.sha256),
            episodes=episodes,
            distinct=min(episodes, len(self.takes)),
            frames=sum(self.take(number).length for number in range(episodes)),
            held_out=len(self.real.takes) - len(self.takes),
            unused=tuple(key for key in self.real.shapes if key not in (*self._keys.values(), *_PLACES)),
        )
