"""Identify robots straight from logs, with no workspace."""

from collections.abc import Callable
from dataclasses import replace

from simgate.errors import InputError
from simgate.fleet.logs.analysis import examine
from simgate.fleet.logs.excerpts import MotionExcerpt, joined
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.base import StillWriting
from simgate.fleet.sources.files import open_source, sort_items
from simgate.identification.fitting import fit_robot
from simgate.identification.records import FitWithTraces
from simgate.system.terminal import note
from simgate.system.text import some
from simgate.workspace.folder import WorkspaceFolder


def identify_logs(
    address: str, workspace: WorkspaceFolder | None, mapping_for: Callable[[str], SourceMapping]
) -> list[FitWithTraces]:
    """A fit for each robot in a file, or in all the logs of a folder. At least one joint of each is identified."""
    source = open_source(address, workspace.root if workspace else None)
    plugins = FleetPlugins(workspace)
    by_robot: dict[str | None, MotionExcerpt] = {}
    channels: set[Channel] = set()
    problems = []
    for item, sort in sort_items(source.items(), plugins.readers):
        try:
            mapping = mapping_for(item.name)
            if sort != "read" and not (sort == "other" and mapping.files):
                continue
            mapping = mapping.with_path(item.name).model_copy(update={"kind": "log"})
            with (
                source.fetch(item) as path,
                read_file(path, item.name, source, mapping, plugins, contract=False) as reading,
            ):
                channels.update(c for recording in reading.log.recordings.values() for c in recording.channels)
                problems += [f"{item.name}: {remark}" for remark in reading.notes if remark.startswith("Damaged")]
                for found in examine(reading.log, mapping, detect=False).excerpts:
                    found = replace(found, sources=(item.name,))
                    by_robot[found.robot] = joined(
                        [by_robot[found.robot], found] if found.robot in by_robot else [found]
                    )
        except (InputError, StillWriting) as error:
            problems.append(f"{item.name}: {error}")
        except (FileNotFoundError, PermissionError) as error:
            problems.append(f"{item.name} cannot be read: {error.strerror}.")
    if not by_robot:
        raise InputError(problems[0] if problems and not channels else f"{address}: {_lacking(channels)}")
    fits = [fit_robot(excerpt) for excerpt in by_robot.values()]
    if not any(fitted.fit.identified for fitted in fits):
        raise InputError(f"{address}: {_why_not(fits[0])}")
    for problem in [*problems, *(f"{one.fit.robot}: {_why_not(one)}" for one in fits if not one.fit.identified)]:
        note(problem)
    return [fitted for fitted in fits if fitted.fit.identified]


def _lacking(channels: set[Channel]) -> str:
    names = {role: sorted({c.name for c in channels if c.role == role}) for role in ("command", "position")}
    if set(names["command"]) & set(names["position"]):
        return "it has too few samples in a row to identify anything."
    found = "; ".join(f"{role}s: {some(listed, 8) or 'none'}" for role, listed in names.items())
    return (
        f"no joint has both a command and a position ({found}). "
        "Name them under `signals` in a mapping, and numbered joints under `joints`."
    )


def _why_not(fitted: FitWithTraces) -> str:
    reasons: dict[str, list[str]] = {}
    for joint in fitted.fit.joints:
        reasons.setdefault(joint.lag_s.reason or "", []).append(joint.name)
    if list(reasons) == ["it is never commanded to move"]:
        return "nothing can be identified, because the arm never moves: no joint is commanded to. Log it in motion."
    each = "; ".join(f"{some(names)}: {reason}" for reason, names in list(reasons.items())[:8])
    return f"nothing can be identified. {each}."
