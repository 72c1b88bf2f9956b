"""`simgate doctor --engine`'s checks of one engine on this machine: conformance, repeatability and speed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from simgate.commands.setup_checks import SetupCheck, Status
from simgate.commands.setup_contents import check_repeatability
from simgate.conformance import repeats
from simgate.conformance.bench import BENCH, LocalWorkspace, bench_checkpoint, bench_workspace, resting_checkpoint
from simgate.conformance.rig import BENCH_KINDS, ON_PHYSX, BenchKind, Rig
from simgate.conformance.speed import measure_speed
from simgate.engines.catalogue import Engine
from simgate.errors import InputError, SimgateError, describe_error
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.lineup import checkpoints_for_task
from simgate.rollout.runtime import find_runtime
from simgate.system import interpreter
from simgate.system.terminal import note
from simgate.system.text import count, percent
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

MIN_SHARE_OF_BARE = 0.7
"""Below this share of Isaac Lab's own speed, the check warns."""
_MAX_CREDIBLE_SHARE = 1.1
"""simgate's loop does all that the bare one does, so it cannot be faster by more than noise."""

_NO_CAMERA = {"id": "ConformanceBench-NoCamera-v0"}
"""The keys of the registered bench that is timed. Rendering would slow both loops, and so hide simgate's part."""

_PHYSX_CAVEAT = "simgate's own tests have not run this bench on PhysX, so the fault may be in the bench."
_LOG = "doctor.log"

_Finding = tuple[Status, str, Mapping[str, Any]]
"""A check's status, its detail, and what it measured."""


@dataclass(frozen=True)
class EngineCheck(SetupCheck):
    """The result of one check of an engine."""

    measured: Mapping[str, Any] = field(default_factory=dict)
    """The detail's figures, for a script. It is empty if the check could not run."""


def check_engine(
    workspace: WorkspaceFolder | None, engine: Engine, batch: int | None, scratch: Path
) -> Iterator[EngineCheck]:
    """Check the engine on the bench, whose workspaces go into `scratch`, and then on the workspace's own tasks."""
    python = workspace.python if workspace else None
    machine = _run("machine", partial(_describe_machine, engine, python, scratch / _LOG))
    yield machine
    if machine.status == "fail":
        return
    if engine.slow_start:
        note("Each check builds scenes. That takes minutes, and longer the first time, while kernels compile.")
    usual_batch = workspace.settings.rollout.batch if workspace else None
    batch = batch or usual_batch or engine.default_batch(machine.measured["device"])

    yield from _check_bench(engine, python, batch, scratch)
    if engine.name == "isaaclab" and "isaacsim" in machine.measured["versions"]:
        check = _conformance(ON_PHYSX, python, scratch)
        yield replace(check, detail=f"{check.detail}\n{_PHYSX_CAVEAT}") if check.status == "fail" else check
    if workspace:
        yield from _check_own_tasks(LocalWorkspace(workspace.root), engine, batch, scratch)


def _check_bench(engine: Engine, python: str | None, batch: int, scratch: Path) -> Iterator[EngineCheck]:
    """Check each kind of bench that the engine runs, and then that one of them repeats and is quick."""
    log = scratch / _LOG
    is_isaac_lab = engine.name == "isaaclab"
    can_render = True
    try:
        if is_isaac_lab:  # simgate builds the bench's scene, which takes more packages than a team's task does.
            interpreter.ask(python, "simgate.engines.catalogue", (engine.name, True), log)
        else:
            interpreter.ask(python, "simgate.engines.opengl", None, log)
    except InputError as error:
        if is_isaac_lab:
            yield EngineCheck("conformance", "fail", f"The bench cannot run on Newton. {error}")
            return
        can_render = False
        yield EngineCheck("rendering", "warn", f"The faults of a camera are not checked. {error}")

    for bench in BENCH_KINDS:
        if bench.engine == engine.name:
            yield _conformance(bench, python, scratch, can_render)
    keys = _NO_CAMERA if is_isaac_lab else {}
    workspace = bench_workspace(scratch / BENCH, engine.name, python, **keys)
    yield _run("repeats", partial(_check_bench_repeats, workspace, engine))
    if is_isaac_lab:
        yield _run("speed", lambda: _check_speed(workspace, bench_checkpoint(workspace), batch))


def _conformance(bench: BenchKind, python: str | None, scratch: Path, can_render: bool = True) -> EngineCheck:
    check = partial(_check_conformance, scratch / bench.name, bench, python, can_render)
    return _run(f"conformance/{bench.name}", check)


def _run(name: str, check: Callable[[], _Finding]) -> EngineCheck:
    """Run a check. If it raises an expected error, it fails with that as its detail."""
    try:
        return EngineCheck(name, *check())
    except (SimgateError, OSError) as error:
        return EngineCheck(name, "fail", describe_error(error))


def _describe_machine(engine: Engine, python: str | None, log: Path) -> _Finding:
    machine = interpreter.ask(python, "simgate.engines.catalogue", (engine.name, False), log)
    packages = dict(machine["versions"])
    platform = packages.pop("platform")
    versions = ", ".join(f"{package} {version}" for package, version in packages.items())
    return "ok", f"{engine.name} runs on {machine['device']}, on {platform}, with {versions}.", machine


def _check_conformance(root: Path, bench: BenchKind, python: str | None, can_render: bool) -> _Finding:
    rig = Rig(root, bench, python, can_render)
    problems = {}
    for fault in rig.offered_faults:
        problem = rig.problem_with(fault)
        if problem:
            problems[fault] = problem

    measured = {"faults": rig.offered_faults, "problems": problems}
    faults = count(len(rig.offered_faults), "fault")
    is_on_newton = bench.engine == "isaaclab" and bench is not ON_PHYSX
    title = f"{bench.title}, with Newton's MuJoCo Warp" if is_on_newton else bench.title
    if not problems:
        return "ok", f"{title}: all {faults} have the predicted effect.", measured
    faults_by_problem: dict[str, list[str]] = {}
    for fault, problem in problems.items():
        faults_by_problem.setdefault(problem, []).append(fault)
    lines = [f"{', '.join(names)}: {problem}" for problem, names in faults_by_problem.items()]
    return "fail", "\n".join([f"{title}: {len(problems)} of {faults} did not pass.", *lines]), measured


def _check_bench_repeats(workspace: WorkspaceFolder, engine: Engine) -> _Finding:
    """Fail unless the bench repeats within the tolerance, or exactly on an engine that promises that."""
    runtime = find_runtime(workspace, BENCH)
    agreement = repeats.run_twice(workspace, bench_checkpoint(workspace), runtime, repeats.BENCH_FAULTS)
    detail, measured = _describe_agreement(agreement, "the bench")
    if agreement.level == "statistical":
        return "fail", f"{detail} Nothing on the bench is chaotic, so rounding does not explain that.", measured
    if agreement.level == "tolerance" and not engine.slow_start:
        return "fail", f"{detail} On {engine.name} they must repeat bit for bit.", measured
    return "ok", detail, measured


def _check_own_tasks(workspace: WorkspaceFolder, engine: Engine, batch: int, scratch: Path) -> Iterator[EngineCheck]:
    """Check each task that is written for the engine. One that does not open fails, and the others go on."""
    tasks = tasks_of(workspace)
    for task in list(tasks):
        try:
            if tasks[task].kind != engine.name:
                continue
            checkpoint = _checkpoint_for(workspace, task, scratch)
        except SimgateError as error:
            yield EngineCheck(f"task/{task}", "fail", str(error))
            continue
        yield _run(f"repeats/{task}", partial(_check_task_repeats, workspace, checkpoint))
        if engine.name == "isaaclab":
            yield _run(f"speed/{task}", partial(_check_speed, workspace, checkpoint, batch))


def _checkpoint_for(workspace: WorkspaceFolder, task: str, scratch: Path) -> Checkpoint:
    """Return the candidate if it does the task, or else the first checkpoint that does, or else one that rests."""
    checkpoints = checkpoints_for_task(task, read_checkpoints(workspace))
    if not checkpoints:
        return resting_checkpoint(workspace, task, scratch)
    chosen = min(checkpoints, key=lambda checkpoint: checkpoint.name != workspace.settings.candidate)
    chosen.check_fits(workspace)
    return chosen


def _check_task_repeats(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> _Finding:
    """Compare episodes tick by tick. If they differ by more than the engine explains, the gate's own check decides."""
    runtime = find_runtime(workspace, checkpoint.task)
    agreement = repeats.run_twice(workspace, checkpoint, runtime, faults={})
    detail, measured = _describe_agreement(agreement, checkpoint.name)
    may_round_differently = runtime.repeats_with(checkpoint) == "statistical"
    if agreement.level == "exact" or (agreement.level == "tolerance" and may_round_differently):
        return "ok", detail, measured

    status, gate_detail = check_repeatability(workspace, checkpoint, [checkpoint.task])
    if agreement.other_starts:
        detail += f" {agreement.other_starts} started differently, so the task's reset does not follow the seed alone."
        status = "warn" if status == "ok" else status
    return status, f"{detail}\nThe gate's check: {gate_detail}", measured


def _describe_agreement(agreement: repeats.Agreement, subject: str) -> tuple[str, dict[str, Any]]:
    """Return a sentence on how the episodes repeated, and the same as figures."""
    rerun = (
        f"{count(agreement.episodes, 'episode')} of {subject} ran again in a fresh worker, in other slots and at a "
        f"batch of {repeats.SECOND_BATCH} in place of {repeats.EPISODES}."
    )
    greatest = f"The greatest difference of an observation or an action was {agreement.greatest_difference:.2g}."
    results = {
        "exact": "They repeated bit for bit.",
        "tolerance": f"They repeated within {repeats.TOLERANCE}. {greatest}",
        "statistical": f"{agreement.beyond_tolerance} did not repeat within {repeats.TOLERANCE}. {greatest}",
    }
    return f"{rerun} {results[agreement.level]}", {"level": agreement.level, **vars(agreement)}


def _check_speed(workspace: WorkspaceFolder, checkpoint: Checkpoint, batch: int) -> _Finding:
    speed = measure_speed(workspace, checkpoint, find_runtime(workspace, checkpoint.task), batch)
    measured = {"share": speed.share, **vars(speed)}
    detail = (
        f"{percent(speed.share)} of bare env.step: {speed.steps_per_s:,.0f} steps/s against "
        f"{speed.bare_steps_per_s:,.0f}, with the checkpoint {checkpoint.name} in {speed.batch:,} environments, "
        f"on {speed.device} with {speed.physics}."
    )
    if speed.idle_share:
        detail += f" Slots were idle for {percent(speed.idle_share)} of the steps, since some episodes ended early."
    if speed.share > _MAX_CREDIBLE_SHARE:
        return "warn", f"{detail} Other work on this machine disturbed the timing. Check it again when idle.", measured
    if speed.share < MIN_SHARE_OF_BARE:
        advice = "The policy's time counts, and the cheaper a step is, the more the loop weighs. Try a larger --batch."
        return "warn", f"{detail} That is below {percent(MIN_SHARE_OF_BARE)}. {advice}", measured
    return "ok", detail, measured
