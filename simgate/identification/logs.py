"""Identify robots straight from their logs, with no need for a workspace."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from simgate.errors import InputError
from simgate.fleet.contents import FileContents
from simgate.fleet.logs.actions import describe_other_actions
from simgate.fleet.logs.analysis import analyse_log
from simgate.fleet.logs.excerpts import MotionExcerpt, join_excerpts
from simgate.fleet.logs.policy_excerpts import PolicyExcerpt, later_of
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.base import StillWriting
from simgate.fleet.sources.files import classify_files, open_source
from simgate.identification.fitting import fit_robot
from simgate.identification.records import NEVER_COMMANDED, FitWithTraces, RobotFit
from simgate.identification.replayed import ReplayExcerpts, with_replays
from simgate.system.terminal import note
from simgate.system.text import short_list
from simgate.workspace.folder import WorkspaceFolder

_REPLAY_HINT = (
    " A log of a policy's observations and actions is enough in a workspace that has its task's MuJoCo model."
)


@dataclass
class _LoggedMotion:
    """The motion in some logs, by robot, and what is needed to explain why there is none."""

    excerpts: dict[str | None, MotionExcerpt] = field(default_factory=dict)
    policy_excerpts: dict[str | None, PolicyExcerpt] = field(default_factory=dict)
    channels: set[Channel] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    action_notes: dict[str, None] = field(default_factory=dict)
    """The distinct notes on commands that are no joint positions."""
    position_votes: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """By robot and joint, how many more files take the command for a position than for something else."""

    def add_file(self, name: str, contents: FileContents, mapping: SourceMapping) -> None:
        for recording in contents.log.recordings.values():
            self.channels.update(recording.channels)
        self.problems += [f"{name}: {text}" for text in contents.notes if text.startswith("Damaged")]
        analysis = analyse_log(contents.log, mapping, detect=False)
        for recording in contents.log.recordings.values():
            self.action_notes |= dict.fromkeys(describe_other_actions(recording, is_stated=bool(mapping.actions)))
            robot = recording.robot or mapping.constants.get("robot")
            self.position_votes.subtract((robot, command.name) for command in recording.other_actions)
        for clipped in analysis.policy_excerpts:
            known = self.policy_excerpts.get(clipped.robot)
            self.policy_excerpts[clipped.robot] = later_of(known, replace(clipped, sources=(name,)))
        for excerpt in analysis.excerpts:
            self.position_votes.update((excerpt.robot, joint) for joint in excerpt.joints)
            parts = [replace(excerpt, sources=(name,))]
            if excerpt.robot in self.excerpts:
                parts.insert(0, self.excerpts[excerpt.robot])
            self.excerpts[excerpt.robot] = join_excerpts(parts)

    def drop_other_actions(self) -> None:
        """Drop the joints whose commands are no positions in most files, since a short episode may not show it."""
        for robot, excerpt in list(self.excerpts.items()):
            joints = {name: joint for name, joint in excerpt.joints.items() if self.position_votes[robot, name] > 0}
            if joints:
                self.excerpts[robot] = replace(excerpt, joints=joints)
            else:
                del self.excerpts[robot]


def identify_logs(
    address: str, workspace: WorkspaceFolder | None, mapping_for: Callable[[str], SourceMapping], replay: ReplayExcerpts
) -> list[FitWithTraces]:
    """Fit each robot in a file, or in all the logs of a folder. `mapping_for` returns the mapping for a file's name.

    Only robots with an identified or a loaded joint are returned. The others, and the files that could not be read, get
    a note on the terminal. If there is no such robot, this raises an InputError that says why.
    """
    motion = _read_motion(address, workspace, mapping_for)
    replays = replay(list(motion.policy_excerpts.values()))
    if not motion.excerpts and not replays:
        if motion.problems and not motion.channels:
            raise InputError(motion.problems[0])
        if motion.action_notes:
            raise InputError(f"{address}: nothing can be identified. {next(iter(motion.action_notes))}")
        raise InputError(f"{address}: {_why_no_motion(motion.channels)}")
    fits = with_replays([fit_robot(excerpt) for excerpt in motion.excerpts.values()], replays)
    identified = [fitted for fitted in fits if fitted.fit.identified or fitted.fit.is_loaded]
    for action_note in list(motion.action_notes)[:3]:
        note(action_note)
    if not identified:
        raise InputError(f"{address}: {_why_unidentified(fits[0].fit)}")
    for problem in motion.problems:
        note(problem)
    for fitted in fits:
        if fitted not in identified:
            note(f"{fitted.fit.robot}: {_why_unidentified(fitted.fit)}")
    return identified


def _read_motion(
    address: str, workspace: WorkspaceFolder | None, mapping_for: Callable[[str], SourceMapping]
) -> _LoggedMotion:
    source = open_source(address, workspace.root if workspace else None)
    plugins = FleetPlugins(workspace)
    motion = _LoggedMotion()
    for item, category in classify_files(source.list_files(), plugins.readers):
        try:
            mapping = mapping_for(item.name)
            is_claimed_by_mapping = category == "other" and mapping.files
            if category != "read" and not is_claimed_by_mapping:
                continue
            mapping = mapping.with_path_constants(item.name).model_copy(update={"kind": "log"})
            with (
                source.fetch(item) as path,
                read_file(path, item.name, source, mapping, plugins, contract=False) as contents,
            ):
                motion.add_file(item.name, contents, mapping)
        except (InputError, StillWriting) as error:
            motion.problems.append(f"{item.name}: {error}")
        except (FileNotFoundError, PermissionError) as error:
            motion.problems.append(f"{item.name} cannot be read: {error.strerror}.")
    motion.drop_other_actions()
    return motion


def _why_no_motion(channels: set[Channel]) -> str:
    commanded = {channel.name for channel in channels if channel.role == "command"}
    measured = {channel.name for channel in channels if channel.role == "position"}
    if commanded & measured:
        return "it has too few samples in a row to identify anything."
    commands = short_list(sorted(commanded), 8) or "none"
    positions = short_list(sorted(measured), 8) or "none"
    return (
        f"no joint has both a command and a position (commands: {commands}; positions: {positions}). "
        "Name them under `signals` in a mapping, and numbered joints under `joints`."
    ) + (_REPLAY_HINT if any(channel.role == "policy" for channel in channels) else "")


def _why_unidentified(fit: RobotFit) -> str:
    if not fit.joints:
        return f"nothing can be identified. {' '.join(fit.notes)}"
    joints_by_reason: dict[str, list[str]] = {}
    for joint in fit.joints:
        joints_by_reason.setdefault(joint.lag_s.reason or "", []).append(joint.name)
    if list(joints_by_reason) == [NEVER_COMMANDED]:
        return "nothing can be identified, because the arm never moves: no joint is commanded to. Log it in motion."
    reasons = [f"{short_list(joints)}: {reason}" for reason, joints in joints_by_reason.items()]
    listed = "; ".join(reasons[:8])
    return f"nothing can be identified. {listed}."
