"""Watch simgate's own code during a wave's ticks, for loops over the slots and for copies to or from the host."""

import sys
from collections import Counter
from pathlib import Path

import simgate
from simgate.rollout.loop.episode_loop import run_episodes
from tests.support.paths import PROJECT

OUR_FOLDERS = (str(Path(simgate.__file__).parent), str(PROJECT / "isaac_tasks"))
HOST_COPIES = {"cpu", "numpy", "tolist", "__array__", "__iter__", "tensor", "as_tensor", "from_numpy", "unbind"}
"""The functions of torch and Warp that move an array between the host and a device, or take it apart."""


class TickWatch:
    """Counts what happens in each tick but the first, in which a wave allocates its buffers."""

    def __init__(self):
        self.ticks = 0
        self.host_copies = Counter()
        """By file and line: the calls that copied."""
        self.most_repeats = Counter()
        """By file and line: the most times that it ran in one tick."""
        self._lines = Counter()
        self._copies = Counter()

    def run(self, envs, policies, queue, **options):
        """Run one wave under watch, and return its results by id."""
        try:
            return dict(run_episodes(envs, policies, queue, on_tick=self._next_tick, **options))
        finally:
            sys.settrace(None)
            sys.setprofile(None)

    def repeat(self, step, count):
        """Call a function that takes one step `count` times, under watch."""
        try:
            for _ in range(count):
                step()
                self._next_tick()
        finally:
            sys.settrace(None)
            sys.setprofile(None)

    def loops(self, size):
        """Return the lines that ran about once for each slot, or for a good share of the slots."""
        return {place: count for place, count in self.most_repeats.items() if count >= size // 4}

    def _next_tick(self):
        # What follows the last tick is the reading of outcomes, and is never added here.
        self.ticks += 1
        self.most_repeats |= self._lines
        self.host_copies += self._copies
        self._lines.clear()
        self._copies.clear()
        sys.settrace(self._trace)
        sys.setprofile(self._profile)

    def _trace(self, frame, event, argument):
        if not _is_ours(frame):
            return None
        if event == "line":
            self._lines[_place(frame)] += 1
        return self._trace

    def _profile(self, frame, event, function):
        if event == "c_call" and _is_ours(frame) and function.__name__ in HOST_COPIES:
            self._copies[_place(frame)] += 1
        elif event == "call" and frame.f_code.co_name in HOST_COPIES and not _is_ours(frame) and _is_ours(frame.f_back):
            is_array_library = frame.f_globals["__name__"].startswith(("torch", "warp"))
            self._copies[_place(frame.f_back)] += is_array_library


def _is_ours(frame):
    return frame.f_code.co_filename.startswith(OUR_FOLDERS)


def _place(frame):
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class OnDevice:
    """A policy made of a function of tensors, which runs on the engine's device."""

    stateful = False

    def __init__(self, function):
        self.act = function

    def reset(self, slot, seed):
        raise AssertionError("A policy on the device is started as a batch.")

    def start_batch(self, count, device):
        return self
