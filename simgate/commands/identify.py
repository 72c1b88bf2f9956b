"""What `simgate identify` does."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.ingest import choose_mappings
from simgate.commands.layout import table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import printable, slug, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.identification.pins import FitProposal
    from simgate.identification.records import Estimate, JointFit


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
    """Measure how each joint of a robot follows its commands."""
    from simgate.errors import suggest
    from simgate.fleet.logs.latest_motion import LatestMotion
    from simgate.identification import pins
    from simgate.identification.latest import fit_latest
    from simgate.identification.logs import identify_logs
    from simgate.report.figures import check_plot
    from simgate.report.fit_plot import draw_fit
    from simgate.workspace.storage import write_atomic

    workspace = workspace or (WorkspaceFolder.find() if pin or not log else None)
    check_plot(plot)
    if log:
        mapping_for = choose_mappings(
            workspace, source, None, [*([f"robot={robot}"] if robot else []), *(assignments or [])]
        )
        fits = identify_logs(log, workspace, mapping_for)
    else:
        assert workspace
        fits = fit_latest(LatestMotion(workspace.motion).table())
        if not (fits := [fitted for fitted in fits if fitted.fit.identified]):
            raise InputError("No log taken in on this machine shows a joint following its command. Name a log.")
    names = [fitted.fit.robot for fitted in fits]
    if robot and not (fits := [fitted for fitted in fits if fitted.fit.robot == robot]):
        raise InputError(f"There is no fit of the robot '{robot}'. {suggest(robot, names)}")
    proposals = pins.propose(fits, pins.read_pins(workspace.robots) if workspace else pins.PinnedFits()).proposals
    folder = (
        plot.parent if plot else workspace.state / "plots" if workspace else Path(tempfile.mkdtemp(prefix="simgate-"))
    )
    robots, joints, lines = [], [], []
    for proposal in proposals:
        fit = proposal.fitted.fit
        name = f"{plot.stem if plot else 'fit'}-{slug(fit.robot)[:80]}{plot.suffix if plot else '.png'}"
        drawn = plot if plot and len(fits) == 1 else folder / name
        write_atomic(drawn, draw_fit(proposal.fitted, drawn.suffix[1:].lower()))
        pinned = workspace.label(pins.pin(fit, workspace.robots)) if workspace and pin else None
        robots.append(
            fit.model_dump(mode="json", exclude={"format", "joints"})
            | {"plot": str(drawn), "pinned": pinned, "drift": proposal.drift}
        )
        joints += [_joint(joint) | {"robot": fit.robot} for joint in fit.joints]
        lines += [*map(printable, _describe(proposal)), f"Plot: {drawn}"]
        if pinned:
            lines.append(f"Pinned in {pinned}. Commit it.")
        elif workspace and not proposal.same:
            lines.append("This fit is a proposal. Scenarios use it once you run the command again with --pin.")
    return CommandOutput({"joints": joints, "robots": robots}, lines)


def _joint(joint: "JointFit") -> dict[str, object]:
    from simgate.identification.records import QUANTITIES

    found = {name: joint.estimate(name) for name in QUANTITIES}
    return {
        **joint.model_dump(exclude=set(QUANTITIES)),
        **{name: estimate.value for name, estimate in found.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in found.items()},
        "unidentified": {name: estimate.reason for name, estimate in found.items() if estimate.reason},
    }


def _cell(estimate: "Estimate", in_ms: bool) -> str:
    if estimate.value is None or not in_ms:
        return str(estimate)
    digits = 0 if estimate.high >= 0.02 else 1
    value, low, high = (f"{1e3 * end:.{digits}f}" for end in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def _describe(proposal: "FitProposal") -> Iterator[str]:
    fit = proposal.fitted.fit
    synthetic = " (synthetic)" if fit.origin == "synthetic" else ""
    yield f"Robot {fit.robot}{synthetic}, sampled each {1e3 * fit.joints[0].period_s:.3g} ms. Intervals are 95%."
    reasons: dict[tuple[str, str], list[str]] = {}
    for names in (("lag_s", "delay_s", "time_constant_s", "gain"), ("offset", "backlash", "noise")):
        rows = [(j.name, *(_cell(j.estimate(name), name.endswith("_s")) for name in names)) for j in fit.joints]
        yield from ("", *table(("joint", *(name.replace("_s", " ms").replace("_", " ") for name in names)), rows))
        for joint in fit.joints:
            for name in (name for name in names if joint.estimate(name).reason):
                reasons.setdefault((joint.name, joint.estimate(name).reason or ""), []).append(name)
    yield ""
    for (joint_name, reason), quantities in reasons.items():
        what = "all" if "lag_s" in quantities and "noise" in quantities else some(quantities)
        yield f"Joint {joint_name}: not identified, and left at the wide range: {what}, because {reason}."
    yield from fit.notes
    yield from (f"Drifted since its pinned fit: {change}." for change in proposal.drift)
