"""Read real logs and recorded datasets as segments of a synthetic dataset's channels."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path

import numpy as np

from simgate.datasets.coverage import ChannelSegment
from simgate.datasets.held_out import require_trainable_episodes, trainable_episodes
from simgate.datasets.matching import match_columns
from simgate.datasets.recorded import RecordedDataset, enclosing_dataset
from simgate.datasets.recording_names import is_evaluation_name
from simgate.errors import InputError
from simgate.fleet.logs.lerobot import INFO_PATH, dataset_folder_of
from simgate.fleet.logs.recording import Channel, Recording, RecordingWindow
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.base import FileSource, SourceFile, StillWriting
from simgate.fleet.sources.files import classify_files, open_source
from simgate.rollout.loop.capture import ACTION, STATE
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

_PAUSE_S = 1.0
"""A gap of this length in a log counts as a pause, which ends a segment."""


class RealSegmentReader:
    """Reads real data, and names each channel as the synthetic dataset does. One with no match keeps its own name.

    `matches` has the user's pairs, from a real channel's name to a synthetic one's. `in_order` lets the values of a
    recorded dataset be paired by position. Episodes with one of the `other_instructions` are left out.
    """

    def __init__(
        self,
        workspace: WorkspaceFolder,
        synthetic: RecordedDataset,
        joints: Sequence[str],
        in_order: bool,
        matches: Mapping[str, str],
        mapping_for: Callable[[str], SourceMapping],
        other_instructions: Set[str],
    ) -> None:
        self._workspace = workspace
        self._synthetic = synthetic
        self._joints = list(joints)
        self._in_order = in_order
        self._matches = matches
        self._has_held_out: dict[Path, bool] = {}
        self._mapping_for = mapping_for
        self._other_instructions = other_instructions

    def read_segments(self, address: str) -> Iterator[ChannelSegment]:
        """Return the segments of a LeRobot dataset, or of the logs in a file, a folder or an S3 prefix."""
        if (Path(address) / INFO_PATH).is_file():
            return self._read_dataset(RecordedDataset(Path(address)))
        return self._read_logs(address)

    def _read_dataset(self, real: RecordedDataset) -> Iterator[ChannelSegment]:
        trainable = require_trainable_episodes(self._workspace, real)
        episodes = [episode for episode in trainable if not episode.is_synthetic]
        if not episodes:
            raise InputError(f"{real.folder} marks all its episodes as synthetic. Name real ones.")
        vector_keys = [key for key in (STATE, ACTION) if len(real.shapes.get(key, ())) == 1]
        channel_names = {key: self._name_columns(real, key) for key in vector_keys}
        left_out = len(real.episodes) - len(episodes)
        if left_out:
            note(f"{count(left_out, 'episode')} of {real.folder} left out, as held-out trials or as synthetic.")
        of_other_tasks = sum(episode.task in self._other_instructions for episode in episodes)
        if of_other_tasks:
            note(f"{count(of_other_tasks, 'episode')} of {real.folder} left out, for the instruction of another task.")

        for episode in episodes:
            if episode.task in self._other_instructions:
                continue
            time_s = np.arange(episode.length) / real.fps
            source = f"{real.name}, episode {episode.index}"
            for key, values in real.read(episode, vector_keys).items():
                for name, column in zip(channel_names[key], values.T, strict=True):
                    yield ChannelSegment(name, source, time_s, column.astype(np.float64))

    def _name_columns(self, real: RecordedDataset, key: str) -> list[str]:
        """Return the channel name of each column of a recorded feature."""
        synthetic_names = self._synthetic.value_names(key) if key in self._synthetic.shapes else []
        real_names = real.value_names(key)
        width = real.shapes[key][0]
        columns = match_columns(synthetic_names, real_names, width, self._in_order)
        if self._in_order and not columns:
            note(
                f"The {key} of {real.name} has {width:,} values and ours {len(synthetic_names):,}, "
                "so --in-order cannot pair them."
            )

        name_by_column = {}
        if columns:
            name_by_column = dict(zip(columns, synthetic_names, strict=True))
        elif key == STATE:  # Some of its values may still have the names of synthetic channels.
            name_by_column = dict(enumerate(real_names))
        names = []
        for column, value_name in enumerate(real_names or range(width)):
            full_name = f"{key}.{value_name}"
            default = name_by_column.get(column, full_name)
            names.append(self._matches.get(full_name, default))
        return names

    def _read_logs(self, address: str) -> Iterator[ChannelSegment]:
        """Yield the segments of each log. A bad file is an error if the user named it, and is otherwise left out."""
        source = open_source(address, self._workspace.root)
        plugins = self._workspace.remembered(FleetPlugins)
        for file, treatment in classify_files(source.list_files(), plugins.readers):
            if treatment != "read":
                continue
            try:
                self._check_is_not_held_out(file)
                yield from self._read_log(source, file, plugins)
            except (InputError, StillWriting) as error:
                if file.is_named_directly:
                    raise InputError(f"{file.name}: {error}") from error
                note(f"{file.name} is left out: {error}")
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(f"{file.name} cannot be read: {error.strerror}.") from error

    def _check_is_not_held_out(self, file: SourceFile) -> None:
        """Refuse a file of a LeRobot dataset that has held-out trials, since a log is read whole.

        A dataset in a bucket is judged by its name alone.
        """
        folder_name = dataset_folder_of(file.name)
        if folder_name is None:
            return
        folder = None if file.name.startswith("s3://") else enclosing_dataset(self._workspace.root / file.name)
        if folder and folder not in self._has_held_out:
            dataset = RecordedDataset(folder)
            self._has_held_out[folder] = len(trainable_episodes(self._workspace, dataset)) < len(dataset.episodes)
        has_held_out = self._has_held_out[folder] if folder else is_evaluation_name(Path(folder_name).name)
        if has_held_out:
            raise InputError("its dataset has held-out trials. Name the dataset's own folder to compare the rest.")

    def _read_log(self, source: FileSource, file: SourceFile, plugins: FleetPlugins) -> Iterator[ChannelSegment]:
        mapping = self._mapping_for(file.name).with_path_constants(file.name).model_copy(update={"kind": "log"})
        with (
            source.fetch(file) as path,
            read_file(path, file.name, source, mapping, plugins, contract=False) as reading,
        ):
            for recording in reading.log.recordings.values():
                labels = mapping.constants | recording.labels_at(0.0)
                if labels.get("origin") == "synthetic":
                    note(f"{file.name} is synthetic, and only stands in for real data.")
                for stretch in recording.stretches(_PAUSE_S):
                    yield from self._read_stretch(stretch, file.name, in_degrees=mapping.angles == "deg")

    def _read_stretch(self, stretch: RecordingWindow, file_name: str, in_degrees: bool) -> Iterator[ChannelSegment]:
        """Yield a segment for each signal and each session in a stretch of a log."""
        for signal in stretch.signals("policy", "position", "velocity", "command"):
            in_stretch = signal.time_s >= stretch.start_s
            time_s = signal.time_s[in_stretch]
            values = signal.values[in_stretch]
            if in_degrees and signal.channel.role != "policy":
                values = np.radians(values)
            session_starts = np.flatnonzero(np.diff(stretch.sessions(time_s))) + 1
            sessions = zip(np.split(time_s, session_starts), np.split(values, session_starts), strict=True)
            for session_time_s, session_values in sessions:
                if not len(session_values):
                    continue
                source, start_s = _locate_session(stretch.recording, file_name, float(session_time_s[0]))
                yield ChannelSegment(
                    channel=self._name_log_channel(signal.channel),
                    source=source,
                    time_s=session_time_s - session_time_s[0] + start_s,
                    values=session_values,
                )

    def _name_log_channel(self, channel: Channel) -> str:
        """Return the synthetic name of a log's channel. What the policy saw and did is named as for `expand`."""
        full_name = f"{channel.role}.{channel.name}"
        if full_name in self._matches:
            return self._matches[full_name]
        if channel.role == "policy":
            return _name_policy_channel(channel.name)
        if channel.role == "command":
            return full_name
        observation = "joint_pos" if channel.role == "position" else "joint_vel"
        if channel.name in self._joints:
            return f"{observation}.{self._joints.index(channel.name)}"
        if channel.name.isdecimal():
            return f"{observation}.{int(channel.name)}"
        return full_name


def _name_policy_channel(name: str) -> str:
    """Spell `part_pos_z` or `part_pos[2]` as `part_pos.2`. A name with no index gets the index 0."""
    match = re.fullmatch(r"(\w+)[._\[](\d+|[xyz])\]?", name)
    if not match:
        return f"{name}.0"
    observation, index = match.groups()
    if not index.isdecimal():
        index = "xyz".index(index)
    return f"{observation}.{index}"


def _locate_session(recording: Recording, file_name: str, first_sample_s: float) -> tuple[str, float]:
    """Return a label by which a person can find a session in its log, and the time at which it starts there."""
    episode, clock_s = recording.episode_clock(first_sample_s)
    label = ", ".join(part for part in (file_name, recording.robot, episode) if part)
    if episode:
        return label, 0.0
    if recording.dated:
        return label, first_sample_s
    return label, clock_s
