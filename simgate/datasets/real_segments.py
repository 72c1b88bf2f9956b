"""Real logs as runs of a dataset's channels."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from simgate.datasets.coverage import ChannelSegment
from simgate.datasets.held_out import free_takes
from simgate.datasets.mixing import order_of
from simgate.datasets.recorded import RecordedDataset
from simgate.errors import InputError
from simgate.fleet.logs.lerobot import INFO
from simgate.fleet.logs.recording import Channel, RecordingWindow
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.base import StillWriting
from simgate.fleet.sources.files import open_source, sort_items
from simgate.rollout.loop.capture import ACTION, STATE
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

_PAUSE_S, _JOINTS = 1.0, "joint_pos"


class RealSegments:
    """A channel keeps its own name where it is none of ours."""

    def __init__(
        self,
        workspace: WorkspaceFolder,
        ours: RecordedDataset,
        joints: Sequence[str],
        in_order: bool,
        matches: Mapping[str, str],
        mapping_for: Callable[[str], SourceMapping],
    ) -> None:
        self._workspace, self._ours, self._joints = workspace, ours, list(joints)
        self._in_order, self._matches, self._mapping_for = in_order, matches, mapping_for

    def of(self, address: str) -> Iterator[ChannelSegment]:
        return (
            self._of_dataset(RecordedDataset(Path(address)))
            if (Path(address) / INFO).is_file()
            else self._of_logs(address)
        )

    def _of_dataset(self, real: RecordedDataset) -> Iterator[ChannelSegment]:
        names, takes = {}, [one for one in free_takes(self._workspace, real) if one.row.get("origin") != "synthetic"]
        if not takes:
            raise InputError(f"{real.folder} marks all its episodes as synthetic. Name real ones.")
        for key in (key for key in (STATE, ACTION) if len(real.shapes.get(key, ())) == 1):
            ours, theirs = self._ours.names(key) if key in self._ours.shapes else [], real.names(key)
            width, order = real.shapes[key][0], order_of(ours, theirs, real.shapes[key][0], self._in_order)
            if self._in_order and not order:
                note(
                    f"The {key} of {real.name} has {width:,} values and ours {len(ours):,}, so they have no one order."
                )
            own = [f"{key}.{name}" for name in theirs or range(width)]
            named = dict(zip(order, ours, strict=True)) if order else dict(enumerate(theirs if key == STATE else []))
            names[key] = [self._matches.get(name, named.get(place, name)) for place, name in enumerate(own)]
        if left := len(real.takes) - len(takes):
            note(f"{count(left, 'episode')} of {real.folder} left out, as held-out trials or as synthetic.")
        for take in takes:
            time_s, source = np.arange(take.length) / real.fps, f"{real.name}, episode {take.index}"
            for key, values in real.read(take, list(names)).items():
                yield from (
                    ChannelSegment(name, source, time_s, one.astype(np.float64))
                    for name, one in zip(names[key], values.T, strict=True)
                )

    def _of_logs(self, address: str) -> Iterator[ChannelSegment]:
        source = open_source(address, self._workspace.root)
        plugins = self._workspace.remembered(FleetPlugins)
        for item in (item for item, sort in sort_items(source.items(), plugins.readers) if sort == "read"):
            try:
                mapping = self._mapping_for(item.name).with_path(item.name).model_copy(update={"kind": "log"})
                with (
                    source.fetch(item) as path,
                    read_file(path, item.name, source, mapping, plugins, contract=False) as reading,
                ):
                    for recording in reading.log.recordings.values():
                        if (mapping.constants | recording.labels_at(0.0)).get("origin") == "synthetic":
                            note(f"{item.name} is synthetic, and only stands in for real data.")
                        for stretch in recording.stretches(_PAUSE_S):
                            yield from self._of_stretch(stretch, item.name, mapping.angles == "deg")
            except (InputError, StillWriting) as error:
                if item.named:
                    raise InputError(f"{item.name}: {error}") from error
                note(f"{item.name} is left out: {error}")
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(f"{item.name} cannot be read: {error.strerror}.") from error

    def _of_stretch(self, stretch: RecordingWindow, file: str, in_degrees: bool) -> Iterator[ChannelSegment]:
        recording = stretch.recording
        for signal in stretch.signals("policy", "position", "velocity", "command"):
            fresh = signal.time_s >= stretch.start_s
            time_s, values = signal.time_s[fresh], signal.values[fresh]
            values = np.radians(values) if in_degrees and signal.channel.role != "policy" else values
            cuts = np.flatnonzero(np.diff(stretch.sessions(time_s))) + 1
            for times_s, part in zip(np.split(time_s, cuts), np.split(values, cuts), strict=True):
                if len(part):
                    episode, clock_s = recording.own_clock(float(times_s[0]))
                    start_s = 0.0 if episode else float(times_s[0]) if recording.dated else clock_s
                    where = ", ".join(filter(None, (file, recording.robot, episode)))
                    yield ChannelSegment(self._name(signal.channel), where, times_s - times_s[0] + start_s, part)

    def _name(self, channel: Channel) -> str:
        """What the policy saw and did is named as for `expand`."""
        role, name = channel.role, channel.name
        if (own := f"{role}.{name}") in self._matches:
            return self._matches[own]
        if role == "policy":
            parts = re.fullmatch(r"(\w+)[._\[](\d+|[xyz])\]?", name)
            return f"{parts[1]}.{parts[2] if parts[2].isdecimal() else 'xyz'.index(parts[2])}" if parts else f"{name}.0"
        if role != "command" and (name in self._joints or name.isdecimal()):
            place = self._joints.index(name) if name in self._joints else int(name)
            return f"{_JOINTS if role == 'position' else 'joint_vel'}.{place}"
        return own
