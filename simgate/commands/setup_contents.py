"""`simgate doctor`'s checks of what a workspace contains: its settings, tasks, scenarios and checkpoints."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from simgate.commands.setup_checks import SetupCheck, Status, run_check
from simgate.engines.catalogue import ENGINES
from simgate.evidence.current import current_suite
from simgate.evidence.lineup import first_steps_message
from simgate.faults.base import Draw
from simgate.gate.checks.repeats import RepeatSample
from simgate.gate.families import refuse_unclear_families
from simgate.gate.repeatability import repeat_sample
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.interface import unstated_interface_parts
from simgate.policies.lineup import Lineup
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.keys import context_key
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.rollout.served_model import with_fingerprints
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.hazards import read_hazard_register
from simgate.scenarios.library import load_scenario_files
from simgate.scenarios.schema import Scenario
from simgate.system.invocation import Invocation
from simgate.system.text import count, short_list
from simgate.tasks.config_changes import explain_undecided
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.pipeline.graph import Pipeline

_MOST_REPEATED_TASKS = 3
_REPEAT_EPISODES = 16
_REPEAT_BATCH = 4
"""There are fewer slots than episodes, so that each slot is used again."""


def check_settings(workspace: WorkspaceFolder) -> tuple[Status, str]:
    """Check that the pipeline and the settings can be read."""
    with Pipeline(workspace, Invocation()) as pipeline:
        stages = pipeline.stages()
    return "ok", f"{count(len(stages), 'stage')}, with {workspace.settings.rollout.engine} for built-in tasks."


def check_contents(workspace: WorkspaceFolder) -> Iterator[SetupCheck]:
    """Try the tasks, and then the scenarios and checkpoints. What depends on a broken task is skipped."""
    task_list = run_check("tasks", partial(_list_tasks, workspace))
    yield task_list
    if task_list.status == "fail":
        return
    registry = tasks_of(workspace)
    registry.open_all(registry)
    task_checks = {name: run_check(f"task/{name}", partial(_check_task, workspace, name)) for name in registry}
    broken_tasks = {name for name, check in task_checks.items() if check.status == "fail"}
    yield from _without_repeats(task_checks, registry.members)
    yield from _check_own_interpreters(workspace, [name for name in registry if name not in broken_tasks])

    checkpoints: list[Checkpoint] = []
    yield run_check("checkpoints", partial(_read_checkpoints_into, checkpoints, workspace))
    if not broken_tasks:
        yield run_check("scenarios", partial(_check_scenarios, workspace, checkpoints))

    for checkpoint in checkpoints:
        if not broken_tasks.isdisjoint(checkpoint.tasks):
            continue
        with shared_workers():
            check = run_check(f"checkpoint/{checkpoint.name}", partial(_check_checkpoint, workspace, checkpoint))
        yield check
        may_be_candidate = workspace.settings.candidate in (None, checkpoint.name)
        tasks = _simulated_tasks(workspace, checkpoint) if check.status != "fail" else []
        if may_be_candidate and tasks:
            yield run_check(f"repeats/{checkpoint.name}", partial(check_repeatability, workspace, checkpoint, tasks))


def _without_repeats(checks: Mapping[str, SetupCheck], members: Mapping[str, list[str]]) -> Iterator[SetupCheck]:
    """Yield the tasks' checks, with one for all the members of a binding that have the same result."""
    binding_by_task = {task: binding for binding, tasks in members.items() for task in tasks}
    alike = defaultdict(list)
    for task, check in checks.items():
        if check.detail:  # A built-in task has nothing to report.
            finding = check.detail.partition(f"the task {task}: ")[2] or check.detail
            alike[binding_by_task.get(task, task), check.status, finding].append(task)
    for (binding, _, _), tasks in alike.items():
        check = checks[tasks[0]]
        if len(tasks) == 1:
            yield check
        else:
            yield SetupCheck(f"task/{binding}", check.status, f"Each of {short_list(tasks, 3)}: {check.detail}")


def _check_own_interpreters(workspace: WorkspaceFolder, task_names: list[str]) -> Iterator[SetupCheck]:
    """Say what each interpreter has that tasks name, or that was built for them."""
    registry = tasks_of(workspace)
    tasks_by_python = defaultdict(list)
    for name in task_names:
        if registry[name].python != workspace.python:
            tasks_by_python[registry[name].python].append(name)
    for tasks in tasks_by_python.values():
        yield run_check(f"interpreter/{tasks[0]}", partial(_describe_interpreter, workspace, tasks))


def _describe_interpreter(workspace: WorkspaceFolder, tasks: list[str]) -> tuple[Status, str]:
    runtime = find_runtime(workspace, tasks[0])
    packages = dict.fromkeys((*ENGINES[runtime.engine].packages[:1], "mujoco", "numpy", "torch"))
    versions = ", ".join(f"{name} {runtime.versions[name]}" for name in packages if name in runtime.versions)
    return "ok", f"{tasks_of(workspace)[tasks[0]].python} runs {short_list(tasks, 3)}, with {versions}."


def _list_tasks(workspace: WorkspaceFolder) -> tuple[Status, str]:
    return "ok", f"{short_list(list(tasks_of(workspace)), 12)}."


def _check_task(workspace: WorkspaceFolder, name: str) -> tuple[Status, str]:
    task = tasks_of(workspace)[name]
    if not isinstance(task, WorkspaceTask):
        return "ok", ""
    if task.kind == "imported":
        return "ok", "Its episodes are imported."
    notes = task.description.notes
    repeats = "exactly" if task.description.exact else "statistically"
    engine = "mujoco" if task.source.is_batched else task.kind
    detail = f"It opens on {engine}, at {1 / task.spec.period_s:.4g} Hz, and its first steps repeat {repeats}."
    if task.description.undecided:
        return "warn", f"{detail} No checkpoint can ship on it yet. {explain_undecided(task.description.undecided)}"
    if notes:
        return "warn", f"{detail} In it, {'; '.join(notes)}."
    return "ok", detail


def _read_checkpoints_into(checkpoints: list[Checkpoint], workspace: WorkspaceFolder) -> tuple[Status, str]:
    """Check that the checkpoints can be read, and add them to the list for the later checks."""
    checkpoints.extend(read_checkpoints(workspace))
    if not checkpoints:
        return "warn", first_steps_message(workspace)
    return "ok", f"{count(len(checkpoints), 'checkpoint')}."


def _check_scenarios(workspace: WorkspaceFolder, checkpoints: list[Checkpoint]) -> tuple[Status, str]:
    files = load_scenario_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])
    scenarios = [scenario for _, scenario in files]
    refuse_unclear_families(workspace.settings.gate, list(tasks_of(workspace)))
    checkpoint_tasks = {task for checkpoint in checkpoints for task in checkpoint.tasks}
    untested_tasks = sorted(checkpoint_tasks - {scenario.task for scenario in scenarios})
    if untested_tasks:
        folder = workspace.label(workspace.scenarios)
        return "warn", f"The task {short_list(untested_tasks)} has no scenario. Write one in {folder}/."
    hazards = read_hazard_register(workspace).hazards
    return "ok", f"{count(len(scenarios), 'scenario')} and {count(len(hazards), 'hazard')}."


def _simulated_tasks(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> list[str]:
    """Return the checkpoint's tasks that simgate runs, leaving out those whose episodes are imported."""
    return [task for task in checkpoint.tasks if tasks_of(workspace)[task].kind != "imported"]


def _check_checkpoint(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> tuple[Status, str]:
    """Run two ticks of an episode on each task, which also starts or reaches the policy's server."""
    checkpoint.check_fits(workspace)
    settings = workspace.settings.rollout.model_copy(update={"retries": 0})
    tasks = _simulated_tasks(workspace, checkpoint)
    if not tasks:
        return "ok", "Its episodes are imported."

    unstated = []
    for task in tasks:
        policy = checkpoint.for_task(task)
        spec = tasks_of(workspace)[task].spec
        episode = Episode(policy, Draw(0, time_limit_s=2 * spec.period_s))
        [(_, result)] = dispatch_episodes([episode], find_runtime(workspace, task), settings, workspace)
        if isinstance(result, EpisodeError):
            advice = "See .simgate/logs/rollout.log."
            if policy.manifest.server:
                advice = "Check its server, and `server` in its manifest."
            return "fail", f"On {task}, {result.error.rstrip('.')}. {advice}"
        unstated += unstated_interface_parts(policy.manifest, spec)
    if unstated:
        names = short_list(list(dict.fromkeys(unstated)))
        return "warn", f"It acts, but its manifest and its task do not both state {names}."
    return "ok", "It fits its task, and acts."


def check_repeatability(workspace: WorkspaceFolder, checkpoint: Checkpoint, tasks: list[str]) -> tuple[Status, str]:
    """Make the gate's check that episodes repeat, on a few: stored ones where there are any, and otherwise new ones."""
    samples: list[RepeatSample] = []
    sampled_tasks = tasks[:: math.ceil(len(tasks) / _MOST_REPEATED_TASKS)]
    for task in sampled_tasks:
        candidate = checkpoint.for_task(task)
        runtime = with_fingerprints(workspace, find_runtime(workspace, task), [candidate])
        entries = current_suite(workspace, [task]).of_task(task)
        scenario = entries[0].scenario if entries else Scenario.of(tasks_of(workspace)[task].spec, id="plain")
        batch = _REPEAT_EPISODES if ENGINES[runtime.engine].slow_start else _REPEAT_BATCH
        settings = workspace.settings.rollout.model_copy(update={"workers": 1, "batch": batch, "trajectories": False})
        stored_episodes = EpisodeStore(workspace.episodes).load([context_key(runtime, candidate)])

        request = EpisodeRequest(candidate, scenario, candidate.sha256, _REPEAT_EPISODES)
        episodes = roll_out(workspace, [request], runtime, settings, use_store=len(stored_episodes) > 0).episodes
        errors = episodes["crash"].fill_null(episodes["error"]).drop_nulls()
        if len(errors) > 0:
            return "fail", f"In {scenario.id}, {errors[0].rstrip('.')}."
        lineup = Lineup(candidate=candidate, baseline=None, checkpoints=(candidate,))
        samples += repeat_sample(workspace, lineup, runtime, episodes, salt="doctor")

    statuses = {sample.status for sample in samples}
    detail = " ".join(map(str, samples))
    if sampled_tasks != tasks:
        detail += f" Those are {len(sampled_tasks)} of its {len(tasks)} tasks. A run checks them all."
    if "insufficient" in statuses:
        return "fail", detail
    if "warn" in statuses:
        return "warn", detail
    return "ok", detail
