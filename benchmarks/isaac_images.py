"""Measure what simgate adds to a tick for one camera on a device: the time, and the bytes that it keeps.

Usage: .venv-isaac/bin/python benchmarks/isaac_images.py [--device cuda:0]

The episode loop is the real one. Physics and rendering are left out, so the scene is a camera that films noise and a
task that scales its frames. The tests use this scene too.
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import CAMERA, Draw, FaultDraw
from simgate.rollout.loop.episodes import QueuedEpisode, RunningEpisodes
from simgate.rollout.loop.in_waves import run_in_waves
from simgate.rollout.loop.safety import CellRules
from simgate.system.devices import Array, Device, TorchDevice, torch_device
from simgate.tasks.batched_env import Measurements, Tick
from simgate.tasks.preparation import Normalisation, Preparation
from simgate.tasks.spec import Actions, TaskSpec

VIEW = "image"
PERIOD_S = 0.02
SIDE_PX = 224
Faults = Mapping[str, Mapping[str, float]]
"""The values of each fault on the view, by the fault's name."""

STALE: Faults = {
    "observation_latency": {"seconds": 0.1},
    "sensor_dropout": {"share": 0.3, "seconds": 0.2},
    "sensor_frozen": {"onset_s": 1.0, "duration_s": 2.0},
}
TIMED_FAULTS: Faults = {
    "observation_latency": {"seconds": 0.1},
    "dim_light": {"light_share": 0.3},
    "pixel_noise": {"std": 0.05},
    "lens_distortion": {"k": 0.1},
}


def clock_s(device: Device) -> float:
    """Return the process's CPU time. On a GPU, return the wall time once it has done all that it was given."""
    if isinstance(device, TorchDevice) and device.name != "cpu":
        device.synchronise()
        return time.perf_counter()
    return time.process_time()


class NoiseCamera:
    """A `WaveEnv` with nothing but an RGBA camera. Its task scales the colours, and puts the channels first."""

    pairs_waves = False
    writable_views = (VIEW,)

    def __init__(self, device: Device, size: int, ticks: int, height: int, width: int) -> None:
        self.device = device
        self.size = size
        self.slot_variants = np.zeros(size, np.intp)
        self.spec = TaskSpec(
            name="noise-camera",
            period_s=PERIOD_S,
            time_limit_s=ticks * PERIOD_S,
            settle_s=None,
            observations={},
            actions=Actions(rest=[0.0]),
            views={VIEW: (height, width, 3)},
            colour_views=[VIEW],
            prepared_views={VIEW: (3, height, width)},
            structure=((CAMERA, ""),),
            in_waves=True,
        )
        scaling = Normalisation(np.eye(3) / 255, np.zeros((3, 3)), np.zeros(3), channels_first=True)
        self.images = self
        self.preparations = {VIEW: Preparation((3, height, width), conversion=scaling.apply)}
        self.stepping_s = 0.0
        """The time spent in `step`, which is the simulator's."""
        self._picture = device.from_host(np.random.default_rng(0).integers(256, size=(height, width, 4), dtype="u1"))
        self._buffer = device.zeros((size, height, width, 4), np.uint8)
        still = vars(Measurements.of(size))
        measurements = Measurements(**{name: device.from_host(values) for name, values in still.items()})
        self._tick = Tick({}, measurements, state=device.zeros((size, 1)))

    def variants_of(self, seeds: Sequence[int]) -> Ints:
        """Return zeros, since the scene has one variant."""
        return np.zeros(len(seeds), np.intp)

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Show every slot the same picture."""
        self._buffer[:] = self._picture
        self._prepare()

    def step(self, sent: Array, applied: Array) -> None:
        """Add 1 to every byte, in the camera's one buffer."""
        started_s = clock_s(self.device)
        self._buffer += 1
        self._prepare()
        self.stepping_s += clock_s(self.device) - started_s

    def read(self, slots: slice) -> Tick:
        """Return the current tick."""
        return self._tick

    def newest_frames(self, name: str, observed: Array) -> Array:
        """Return the colours in the camera's buffer."""
        return self._buffer[..., :3]

    def _prepare(self) -> None:
        prepared = self.device.zeros((self.size, *self.spec.prepared_views[VIEW]), np.float32)
        prepared[:] = self.device.xp.moveaxis(self._buffer[..., :3], 3, 1)
        prepared /= 255
        self._previous = self._tick.observations  # It is freed in the next step, and so in the simulator's time.
        self._tick = replace(self._tick, observations={VIEW: prepared})

    def _ignore(self, *arguments: Any) -> None:
        """Do nothing, since there is no scene to change."""

    lay_out = change = stop = close = _ignore


class Onlooker:
    """A policy on the device that rests. It shows each tick's images to `look`."""

    stateful = False

    def __init__(self, look: Callable[[Array], object] = lambda images: None) -> None:
        self._look = look

    def reset(self, slot: int, seed: int) -> None:
        """Do nothing, since there is no state."""

    def start_batch(self, count: int, device: Device) -> "Onlooker":
        """Start `count` episodes."""
        self._rest = device.zeros((count, 1))
        return self

    def act(self, observations: Mapping[str, Array]) -> Array:
        """Look at the images, and rest."""
        self._look(observations[VIEW])
        return self._rest


def queue_with(faults_by_episode: Iterable[Faults]) -> list[QueuedEpisode]:
    """Return an episode for each set of faults."""
    queue = []
    for seed, faults in enumerate(faults_by_episode):
        drawn = tuple(FaultDraw(name, VIEW, values) for name, values in faults.items())
        queue.append(QueuedEpisode(seed, 0, Draw(seed, drawn)))
    return queue


def kept_image_bytes(holder: object, env: object) -> int:
    """Return the bytes of the images that `holder` keeps alive other than through `env`. A view counts its base."""
    bytes_by_address = {}
    visited = {id(env)}
    pending = [holder]
    while pending:
        value: Any = pending.pop()
        if id(value) in visited or isinstance(value, type | ModuleType | FunctionType):
            continue
        visited.add(id(value))
        if hasattr(value, "untyped_storage") and value.ndim >= 4:
            bytes_by_address[value.untyped_storage().data_ptr()] = value.untyped_storage().nbytes()
        elif isinstance(value, np.ndarray) and value.ndim >= 4:
            base = value.base if isinstance(value.base, np.ndarray) else value
            bytes_by_address[id(base)] = base.nbytes
        pending += gc.get_referents(value)
    return sum(bytes_by_address.values())


def _run_wave(env: NoiseCamera, queue: list[QueuedEpisode], measure: Callable[[RunningEpisodes], float]) -> list[float]:
    """Return what `measure` gives after each tick."""
    policy: Any = Onlooker()
    episodes = RunningEpisodes(env, [policy], CellRules(), "", None)
    readings: list[float] = []
    list(run_in_waves(env, episodes, queue, lambda starting: None, lambda: readings.append(measure(episodes))))
    return readings


def image_memory(
    device: Device | None = None, size: int = 16, faulty_count: int = 4, ticks: int = 250, side_px: int = SIDE_PX
) -> dict[str, int]:
    """Return the bytes of images that simgate keeps in a wave where a few slots have latency, dropout and a freeze.

    `first_tick`, `last_tick` and `most` are the same if the memory stays flat. `frame` is the size of one frame.
    """
    env = NoiseCamera(device or torch_device("cpu"), size, ticks, side_px, side_px)
    queue = queue_with(STALE if index < faulty_count else {} for index in range(size))
    kept = [int(count) for count in _run_wave(env, queue, lambda episodes: kept_image_bytes(episodes, env))]
    return {"first_tick": kept[0], "last_tick": kept[-1], "most": max(kept), "frame": side_px * side_px * 3}


def seconds_per_tick(device: Device, size: int, faults: Faults, faulty_count: int, ticks: int = 8) -> float:
    """Return the median time of a tick outside the simulator."""
    env = NoiseCamera(device, size, ticks, SIDE_PX, SIDE_PX)
    queue = queue_with(faults if index < faulty_count else {} for index in range(size))
    ends_s = _run_wave(env, queue, lambda episodes: clock_s(device) - env.stepping_s)
    return statistics.median(np.diff(ends_s).tolist())


def main() -> None:
    """Print the times and the memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = torch_device(parser.parse_args().device)
    for size in (16, 128, 512):
        print(f"{size} environments and no fault: {1e3 * seconds_per_tick(device, size, {}, 0):.2f} ms a tick")
    faulty_count = 32
    for name, values in TIMED_FAULTS.items():
        ticks_s = [seconds_per_tick(device, size, {name: values}, faulty_count) for size in (32, 256)]
        each_ms = [1e3 * tick_s / faulty_count for tick_s in ticks_s]
        print(f"{name}: {each_ms[0]:.2f} ms a tick for each faulty slot of 32, and {each_ms[1]:.2f} ms among 256")
    kept = image_memory(device)
    first, last, most = (kept[key] // kept["frame"] for key in ("first_tick", "last_tick", "most"))
    print(f"Frames kept for 4 stale slots of 16: {first} at the first tick, {last} at the last, and at most {most}")


if __name__ == "__main__":
    main()
