"""`simgate identify`: measure how a robot's joints follow their commands."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.ingest import choose_mappings
from simgate.commands.layout import table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, suggest
from simgate.system.text import printable, short_list, slug
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.fleet.logs.policy_excerpts import PolicyExcerpt
    from simgate.identification.pins import FitProposal
    from simgate.identification.records import Estimate, FitWithTraces, JointFit
    from simgate.identification.replayed import Replay, ReplayExcerpts

_TABLE_COLUMNS = (("lag_s", "delay_s", "time_constant_s", "gain"), ("offset", "backlash", "noise"))
"""The quantities, in two tables so that each fits the terminal."""
_LOADED_ADVICE = (
    "To measure loaded joints, log the policy's observations and actions too, "
    "and run this in a workspace whose task is a MuJoCo model with a class."
)
_WHOLE_MS_FROM_S = 0.02
"""A time whose upper bound is shorter than this is printed to a tenth of a millisecond."""


def identify(
    workspace: WorkspaceFolder | None,
    log: str | None = None,
    *,
    source: str | None = None,
    assignments: list[str] | None = None,
    robot: str | None = None,
    plot: Path | None = None,
    pin: bool = False,
) -> CommandOutput:
    """Measure how a robot's joints follow their commands: lag, gain, offset, backlash and noise.

    Args:
        log: A log's file, folder or s3:// address. Default: the latest logs that were ingested.
        source: The mapping that says how to read the log, by its name or its file.
        assignments: Values that the log lacks, each as `NAME=VALUE`.
        robot: Measure only this robot. It also names the robot of a log that names none.
        plot: The plot of the fit to write: .png, .svg or .pdf. With several robots, each one's name is added to it.
        pin: Save the fit in robots/, for scenarios to use.
    """
    from simgate.identification import pins
    from simgate.identification.logs import identify_logs
    from simgate.report.figures import check_plot_path
    from simgate.report.fit_plot import draw_fit
    from simgate.workspace.storage import write_atomic

    if not workspace and (pin or not log):
        workspace = WorkspaceFolder.find()
    check_plot_path(plot)
    if log:
        robot_assignment = [f"robot={robot}"] if robot else []
        mapping_for = choose_mappings(workspace, source, None, robot_assignment + (assignments or []))
        fits = identify_logs(log, workspace, mapping_for, _replayer(workspace, robot))
    else:
        assert workspace
        fits = _fit_ingested_logs(workspace, robot)
    if robot:
        fits = _select_robot(fits, robot)
    pinned_fits = pins.read_pins(workspace.robots) if workspace else pins.PinnedFits()
    proposals = pins.propose_fits(fits, pinned_fits).proposals

    plot_folder = _plot_folder(workspace, plot)
    robots = []
    joints = []
    lines: list[str] = []
    for proposal in proposals:
        fit = proposal.fitted.fit
        plot_path = plot if plot and len(fits) == 1 else plot_folder / _plot_name(plot, fit.robot)
        write_atomic(plot_path, draw_fit(proposal.fitted, plot_path.suffix[1:].lower()))
        pin_path = workspace.label(pins.pin_fit(fit, workspace.robots)) if workspace and pin else None

        robot_json = fit.model_dump(mode="json", exclude={"format", "joints"}) | {"timestamps": fit.timestamps}
        robots.append(robot_json | {"plot": str(plot_path), "pinned": pin_path, "drift": proposal.drift})
        joints += [_joint_json(joint) | {"robot": fit.robot} for joint in fit.joints]
        lines += map(printable, _proposal_lines(proposal))
        lines.append(f"Plot: {plot_path}")
        if pin_path:
            lines.append(f"Pinned in {pin_path}. Commit it.")
        elif workspace and not proposal.same:
            lines.append("This fit is a proposal. Scenarios use it once you run the command again with --pin.")
    return CommandOutput({"joints": joints, "robots": robots}, lines)


def _replayer(workspace: WorkspaceFolder | None, robot: str | None) -> "ReplayExcerpts":
    """Return the function that replays logs in the workspace's tasks. With `robot`, it replays only that one."""

    def replay(excerpts: "Sequence[PolicyExcerpt]") -> "dict[str | None, Replay]":
        if not workspace or not excerpts:
            return {}
        from simgate.identification.records import UNNAMED
        from simgate.search.joint_fit import replay_excerpts

        return replay_excerpts(workspace, [part for part in excerpts if robot in (None, part.robot or UNNAMED)])

    return replay


def _fit_ingested_logs(workspace: WorkspaceFolder, robot: str | None) -> "list[FitWithTraces]":
    from simgate.fleet.logs.latest_motion import LatestMotion
    from simgate.identification.latest import fit_latest

    fits = fit_latest(LatestMotion(workspace.motion).table(), _replayer(workspace, robot))
    identified = [fitted for fitted in fits if fitted.fit.identified or fitted.fit.is_loaded]
    if not identified:
        raise InputError("No log ingested on this machine shows a joint following its command. Name a log.")
    return identified


def _select_robot(fits: "list[FitWithTraces]", robot: str) -> "list[FitWithTraces]":
    matches = [fitted for fitted in fits if fitted.fit.robot == robot]
    if not matches:
        names = [fitted.fit.robot for fitted in fits]
        raise InputError(f"There is no fit of the robot '{robot}'. {suggest(robot, names)}")
    return matches


def _plot_folder(workspace: WorkspaceFolder | None, plot: Path | None) -> Path:
    if plot:
        return plot.parent
    if workspace:
        return workspace.state / "plots"
    return Path(tempfile.mkdtemp(prefix="simgate-"))


def _plot_name(plot: Path | None, robot: str) -> str:
    template = plot or Path("fit.png")
    return f"{template.stem}-{slug(robot)[:80]}{template.suffix}"


def _joint_json(joint: "JointFit") -> dict[str, object]:
    from simgate.identification.records import QUANTITIES, TIMES

    estimates = {name: joint.estimate(name) for name in QUANTITIES}
    return {
        **joint.model_dump(exclude={*QUANTITIES, "frames"}),
        **{
            name.removesuffix("_s") + "_frames": joint.as_stamped(name).scaled(1 / joint.period_s).value
            for name in TIMES
        },
        "method": joint.method,
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in estimates.items()},
        "unidentified": {name: estimate.reason for name, estimate in estimates.items() if estimate.reason},
    }


def _proposal_lines(proposal: "FitProposal") -> Iterator[str]:
    fit = proposal.fitted.fit
    synthetic = " (synthetic)" if fit.origin == "synthetic" else ""
    period_ms = 1e3 * fit.joints[0].period_s
    if fit.timestamps == "nominal":
        yield f"Robot {fit.robot}, stamped as if sampled every {period_ms:.3g} ms. Intervals in frames are 95%."
        yield ""
        yield from _frames_table(fit.joints)
    else:
        yield f"Robot {fit.robot}{synthetic}, sampled every {period_ms:.3g} ms. Intervals are 95%."

    unidentified: dict[tuple[str, str], list[str]] = {}  # The quantities, by joint and reason.
    for quantities in _TABLE_COLUMNS:
        rows = []
        for joint in fit.joints:
            row = [joint.name]
            for quantity in quantities:
                estimate = joint.estimate(quantity)
                row.append(_format_estimate(estimate, in_ms=quantity.endswith("_s")))
                if estimate.reason:
                    unidentified.setdefault((joint.name, estimate.reason), []).append(quantity)
            rows.append(row)
        headers = [quantity.replace("_s", " ms").replace("_", " ") for quantity in quantities]
        yield ""
        yield from table(["joint", *headers], rows)

    yield ""
    joints_by_gap: dict[tuple[str, str], list[str]] = {}
    for (joint_name, reason), missing in unidentified.items():
        which = "all" if "lag_s" in missing and "noise" in missing else short_list(missing)
        joints_by_gap.setdefault((which, reason), []).append(joint_name)
    for (which, reason), names in joints_by_gap.items():
        subject = f"Joint {names[0]}" if len(names) == 1 else f"{len(names)} joints ({short_list(names, 3)})"
        yield f"{subject}: not identified, and left at the wide range: {which}, because {reason}."
    if fit.is_loaded:
        yield _LOADED_ADVICE
    yield from fit.notes
    for change in proposal.drift:
        yield f"Drifted since its pinned fit: {change}."


def _frames_table(joints: "Sequence[JointFit]") -> Iterator[str]:
    from simgate.identification.records import TIMES

    rows = [[joint.name, *(str(joint.frames.get(name, "unknown")) for name in TIMES)] for joint in joints]
    yield from table(["joint", "lag frames", "delay frames", "time constant frames"], rows)


def _format_estimate(estimate: "Estimate", in_ms: bool) -> str:
    if estimate.value is None or not in_ms:
        return str(estimate)
    digits = 0 if estimate.high >= _WHOLE_MS_FROM_S else 1
    return f"{1e3 * estimate.value:.{digits}f} ({1e3 * estimate.low:.{digits}f} to {1e3 * estimate.high:.{digits}f})"
