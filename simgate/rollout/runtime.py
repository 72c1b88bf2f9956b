"""What an episode depends on, apart from its draw and its checkpoint."""

import operator
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from simgate import __version__
from simgate.engines.catalogue import ENGINES, Engine, find_engine
from simgate.engines.opengl import asked_backend
from simgate.errors import InputError, suggest
from simgate.faults.catalogue import FAULTS
from simgate.faults.variants import NOISE, OTHER_ENGINE, PLAIN, SOLVER, TIMESTEP
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.behaviour import FAULT, episode_versions
from simgate.rollout.imported import IMPORTED, ImportStore
from simgate.rollout.loop.safety import CellRules
from simgate.system import interpreter
from simgate.system.hashing import hash_value
from simgate.tasks.binding import ImportedBinding
from simgate.tasks.facts import TaskFacts
from simgate.tasks.registry import Task, tasks_of, zoo_specs
from simgate.tasks.spec import Actions, TaskSpec
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workers.cluster import Cluster
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.formats import unchanged
from simgate.workspace.settings import CellSettings, SafetyLayerSettings
from simgate.workspace.storage import Record, RecordPart, write_atomic


class CodeVersion(Record):
    """The simgate that runs the stages. DVC does not notice an upgrade by itself."""

    version: str
    sha256: str


class Runtime(RecordPart):
    """Of one task."""

    engine: str
    """Or IMPORTED."""
    device: str
    repeats: Literal["exact", "statistical"]
    """With a local policy."""
    versions: dict[str, str]
    """Of simgate, the platform, and the packages that run an episode."""
    processor: str | None = None
    """The vector instructions of the CPU. No key holds them."""
    mixed_processors: bool = False
    """Whether some of the stored episodes may come from another kind of processor."""
    behaviour: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The declared versions of simgate's own parts. One that is not listed is at version 1."""
    task_sha256: str = ""
    """Of a team's task, or of all that was imported for it."""
    plugins: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    """By KIND/NAME: a hash of the code of each plug-in. In a run, those that no worker needs are among them."""
    facts: TaskFacts | None = None
    """The first release did not store them."""
    notes: tuple[str, ...] = ()
    """What was switched off in a team's task, or found amiss."""
    unwatched: tuple[str, ...] = ()
    """What `cell` asks for, and the task cannot do."""
    cell: CellSettings = CellSettings()
    opengl: str = ""
    variants: tuple[str, ...] = ()
    """Those that its probes run."""
    other: "Runtime | None" = None
    """The other engine, where that is one of them."""

    @property
    def rules(self) -> CellRules:
        cell = self.cell
        zones = sorted(tuple(zone.axes.values()) for zone in cell.keep_out.values())
        distances = {"near_m": cell.near_m, "near_miss_m": cell.near_miss_m}
        return CellRules.from_stored({**distances, "keep_out": zones, **cell.safety_layer.limits})

    @property
    def engines(self) -> list[str]:
        return [self.engine, self.other.engine] if self.other else [self.engine]

    def repeats_with(self, checkpoint: Checkpoint) -> str:
        return "statistical" if checkpoint.manifest.server else self.repeats

    def ran_on(self, processor: str | None) -> bool:
        """Say whether all of its episodes come from that kind of processor. Another kind rounds differently."""
        return self.processor == processor and not self.mixed_processors

    def with_facts(self, task: str, specs: Mapping[str, TaskSpec]) -> "Runtime":
        """Complete one that the first release recorded. `specs` are those of the decision's own files."""
        return self if self.facts else self.model_copy(update={"facts": TaskFacts.unrecorded(task, specs)})

    def facts_of(self, task: str) -> TaskFacts:
        """For a team's task in a decision of the first release, call `with_facts` first."""
        return self.facts or TaskFacts.unrecorded(task, zoo_specs())

    def shows_images_to(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.takes_any(self.facts_of(checkpoint.task).images)

    def other_packages(self, recorded: "Runtime") -> list[str]:
        """Name the packages, and the platform, whose versions differ from a record's. simgate counts by its parts."""
        return [
            name
            for name, version in recorded.versions.items()
            if name != "simgate" and self.versions.get(name, version) != version
        ]


class Runtimes(Record):
    format: int = 2
    migrations: ClassVar = {1: unchanged}

    tasks: dict[str, Runtime]
    retry: str = ""
    """Changes after a rollout that left errors or did not repeat, so that DVC does not keep it."""


def ask_for_retry(workspace: WorkspaceFolder) -> None:
    """Change the `retry` of the next run, so that DVC runs the rollout again."""
    write_atomic(workspace.retry_token, uuid.uuid4().hex.encode())


def find_runtimes(workspace: WorkspaceFolder, tasks: Sequence[str], engine: str | None = None) -> dict[str, Runtime]:
    """`engine` is for the batched ones, and must be that of at least one task."""
    found = {name: _runtime(workspace, tasks_of(workspace).find(name), engine) for name in tasks}
    if engine and tasks and engine not in (engines := {runtime.engine for runtime in found.values()}):
        raise InputError(f"--engine {engine}: the task {tasks[0]} runs only on {min(engines)}.")
    return found


def find_runtime(workspace: WorkspaceFolder, task: str, engine: str | None = None) -> Runtime:
    return find_runtimes(workspace, [task], engine)[task]


def _probe(workspace: WorkspaceFolder, engine: Engine, batched: bool) -> dict[str, Any]:
    """Where the episodes will run."""
    if workspace.cluster:
        return Cluster(workspace).probe(engine, batched)
    if python := workspace.python:
        return interpreter.ask(python, "simgate.engines.catalogue", (engine.name, batched), workspace.log("rollout"))
    return engine.probe(batched)


def _runtime(workspace: WorkspaceFolder, task: Task, asked: str | None) -> Runtime:
    settings, chosen = workspace.settings, find_engine(asked or workspace.settings.rollout.engine)
    if isinstance(task, WorkspaceTask) and isinstance(task.binding, ImportedBinding):
        stored = hash_value([task.sha256, ImportStore(workspace.imported).sha256])
        return Runtime(
            engine=IMPORTED,
            device=task.binding.simulator,
            repeats="statistical",
            versions={},
            task_sha256=stored,
            facts=TaskFacts.of(task.spec),
        )
    tasks = tasks_of(workspace)
    is_batched = task.source.is_batched
    engine = chosen if is_batched else ENGINES[task.kind]
    if is_batched and not engine.runs_batched:
        raise InputError(f"The task {task.name} does not run on {engine.name}.")
    spec, found = task.spec, _probe(workspace, engine, is_batched)
    zones = {name: zone for name, zone in settings.cell.keep_out.items() if zone.task in (None, task.name)}
    for name, zone in settings.cell.keep_out.items():
        if zone.task and zone.task not in tasks:
            raise InputError(
                f"params.yaml: cell.keep_out.{name}: there is no task '{zone.task}'. {suggest(zone.task, tasks)}"
            )
    layer, of_layer = _usable_layer(settings.cell.safety_layer, spec.actions)
    unwatched = [f"the keep-out zone {name}" for name in zones if "tool" not in spec.monitors]
    versions = episode_versions([task.name], [engine.name], FAULTS)
    numbers = {part: version.number for part, version in versions.items()}
    return Runtime(
        engine=engine.name,
        versions={"simgate": __version__, **found["versions"]},
        device=found["device"],
        repeats="exact" if task.description.exact and engine.gpu_batch is None else "statistical",
        processor=found["processor"],
        behaviour={part: number for part, number in numbers.items() if number > 1 or not part.startswith(FAULT)},
        task_sha256=task.sha256,
        plugins={f"{plugin.kind}/{plugin.name}": plugin.sha256[:16] for plugin in tasks.plugins.described},
        facts=TaskFacts.of(spec, on_two_engines=is_batched),
        notes=(*task.description.notes, *of_layer),
        unwatched=tuple(unwatched),
        cell=settings.cell.model_copy(update={"keep_out": zones, "safety_layer": layer}),
        opengl=asked_backend(),
        variants=(PLAIN, TIMESTEP, SOLVER, NOISE) if is_batched else (PLAIN, *engine.variants, NOISE),
    )


def _usable_layer(layer: SafetyLayerSettings, actions: Actions) -> tuple[SafetyLayerSettings, list[str]]:
    """Return as much of the safety layer as can act on a task, with a note on the rest."""
    if not actions.can_stop:
        return SafetyLayerSettings(), ["the safety layer cannot act on it"] if layer.limits else []
    if not actions.moves and layer.limits.get("speed_limit_m_s"):
        return layer.model_copy(update={"speed_limit_m_s": None}), ["the safety layer cannot limit its speed"]
    return layer, []


def with_other_engine(workspace: WorkspaceFolder, task: str, runtime: Runtime) -> Runtime:
    """For the probes of a batched task, where that is installed."""
    probes = workspace.settings.gate.probes
    if probes.episodes and probes.other_engine and tasks_of(workspace)[task].source.is_batched:
        [name] = (engine.name for engine in ENGINES.values() if engine.runs_batched and engine.name != runtime.engine)
        try:
            if workspace.cluster and not Cluster(workspace).room(ENGINES[name]):
                raise InputError("the Ray cluster has no node for it")
            other = find_runtime(workspace, task, name)
        except InputError as error:
            # A cluster's nodes come and go, so there the decision says that it lacks this probe.
            skipped = f"the probe on {name} did not run: {str(error).rstrip('.')}"
            return runtime.model_copy(update={"notes": (*runtime.notes, skipped)}) if workspace.cluster else runtime
        return runtime.model_copy(update={"other": other, "variants": (*runtime.variants, OTHER_ENGINE)})
    return runtime
