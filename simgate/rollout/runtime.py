"""A task's runtime: all that an episode depends on, apart from its draw and its checkpoint."""

import operator
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from simgate import __version__
from simgate.engines.catalogue import ENGINES, Engine, find_engine
from simgate.engines.opengl import requested_backend
from simgate.errors import InputError, suggest
from simgate.faults.catalogue import FAULTS
from simgate.faults.variants import NOISE, OTHER_ENGINE, PLAIN, SOLVER, TIMESTEP
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.servers.fingerprint import ModelFingerprint
from simgate.rollout.behaviour import FAULT_PREFIX, episode_versions
from simgate.rollout.completeness import ImportGap
from simgate.rollout.imported import IMPORTED, ImportStore
from simgate.rollout.loop.safety import CellRules
from simgate.system import interpreter
from simgate.system.hashing import hash_value
from simgate.tasks.binding import ImportedBinding
from simgate.tasks.config_changes import ConfigChange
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
    """The engine, the versions and the rules under which one task's episodes run."""

    engine: str
    """The engine's name, or IMPORTED."""
    device: str
    repeats: Literal["exact", "statistical"]
    """How well an episode repeats with a local policy."""
    versions: dict[str, str]
    """The versions of simgate, the platform, and the packages that run an episode."""
    processor: str | None = None
    """The vector instructions of the CPU. They are part of no key."""
    mixed_processors: bool = False
    """Whether some of the stored episodes may come from another kind of processor."""
    behaviour: dict[str, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The declared versions of simgate's own parts. One that is not listed is at version 1."""
    task_sha256: str = ""
    """The hash of a workspace task, or of all that was imported for it."""
    plugins: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    """A hash of each plug-in's code, by KIND/NAME. In a run, the plug-ins that no worker needs are listed too."""
    served: dict[str, ModelFingerprint] = Field(default={}, exclude_if=operator.not_)
    """The fingerprint of the model behind each served checkpoint, by the checkpoint's id."""
    facts: TaskFacts | None = None
    """None in a record of the first release, which did not store them."""
    notes: tuple[str, ...] = ()
    """What was switched off in a workspace task, or found amiss."""
    config_changes: tuple[ConfigChange, ...] = Field(default=(), exclude_if=operator.not_)
    """How the configuration that ran differs from the one that the task trains with."""
    undecided: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """The parts of the task's curriculum whose final difficulty is unknown."""
    import_gaps: tuple[ImportGap, ...] = Field(default=(), exclude_if=operator.not_)
    """The shards and episodes that the task's imported files declare, and that have not arrived."""
    unwatched: tuple[str, ...] = ()
    """What `cell` asks for, and the task cannot do."""
    cell: CellSettings = CellSettings()
    opengl: str = ""
    variants: tuple[str, ...] = ()
    """The variants of the simulation that the task's probes run."""
    other: "Runtime | None" = None
    """The runtime on the other engine, where that is one of the variants."""

    @property
    def cell_rules(self) -> CellRules:
        """The cell's rules, as a worker gets them."""
        cell = self.cell
        zones = sorted(tuple(zone.axes.values()) for zone in cell.keep_out.values())
        geometry = {"near_m": cell.near_m, "near_miss_m": cell.near_miss_m, "keep_out": zones}
        return CellRules.from_stored({**geometry, **cell.safety_layer.limits})

    @property
    def engines(self) -> list[str]:
        """The names of the engines that the task's episodes and probes run on."""
        return [self.engine, self.other.engine] if self.other else [self.engine]

    def repeats_with(self, checkpoint: Checkpoint) -> str:
        """Return how well the checkpoint's episodes repeat. Those of a served policy repeat only statistically."""
        return "statistical" if checkpoint.manifest.server else self.repeats

    def ran_on(self, processor: str | None) -> bool:
        """Return whether all the episodes come from that kind of processor. Another kind rounds differently."""
        return self.processor == processor and not self.mixed_processors

    def with_facts(self, task: str, specs: Mapping[str, TaskSpec]) -> "Runtime":
        """Fill in `facts` where the first release left them out. `specs` are those of the decision's own files."""
        if self.facts:
            return self
        return self.model_copy(update={"facts": TaskFacts.of_first_release(task, specs)})

    def facts_of(self, task: str) -> TaskFacts:
        """Return the task's facts. For a workspace task in a decision of the first release, call `with_facts` first."""
        return self.facts or TaskFacts.of_first_release(task, zoo_specs())

    def shows_images_to(self, checkpoint: Checkpoint) -> bool:
        """Return whether the checkpoint uses any of its task's images."""
        return checkpoint.takes_any(self.facts_of(checkpoint.task).images)

    def changed_packages(self, recorded: "Runtime") -> list[str]:
        """Name the packages, and the platform, whose versions differ from a record's.

        simgate is never among them, since it counts by the versions of its parts.
        """
        return [
            name
            for name, version in recorded.versions.items()
            if name != "simgate" and self.versions.get(name, version) != version
        ]


class Runtimes(Record):
    """The runtime of each task in a run, which is results/runtime.json."""

    format: int = 2
    migrations: ClassVar = {1: unchanged}

    tasks: dict[str, Runtime]
    retry: str = ""
    """Changes after a rollout that left errors or did not repeat, so that DVC does not keep it."""


def ask_for_retry(workspace: WorkspaceFolder) -> None:
    """Change the `retry` of the next run, so that DVC runs the rollout again."""
    write_atomic(workspace.retry_token, uuid.uuid4().hex.encode())


def find_runtimes(workspace: WorkspaceFolder, tasks: Sequence[str], engine: str | None = None) -> dict[str, Runtime]:
    """Return each task's runtime, by the task's name.

    `engine` replaces the workspace's setting for the batched tasks. At least one of the tasks must run on it.
    """
    tasks_of(workspace).open_all(tasks)
    runtimes = {name: _build_runtime(workspace, tasks_of(workspace).find(name), engine) for name in tasks}
    engines = {runtime.engine for runtime in runtimes.values()}
    if engine and tasks and engine not in engines:
        raise InputError(f"--engine {engine}: the task {tasks[0]} runs only on {min(engines)}.")
    return runtimes


def find_runtime(workspace: WorkspaceFolder, task: str, engine: str | None = None) -> Runtime:
    """Return one task's runtime. `engine` replaces the workspace's setting."""
    return find_runtimes(workspace, [task], engine)[task]


def with_other_engine(workspace: WorkspaceFolder, task: str, runtime: Runtime) -> Runtime:
    """Add the probe on the other engine to a batched task's runtime, if it is switched on and can run."""
    probes = workspace.settings.gate.probes
    if not (probes.episodes and probes.other_engine and tasks_of(workspace)[task].source.is_batched):
        return runtime
    [other_engine] = [engine for engine in ENGINES.values() if engine.runs_batched and engine.name != runtime.engine]
    try:
        if workspace.cluster and not Cluster(workspace).capacity(other_engine):
            raise InputError("the Ray cluster has no node for it")
        other_runtime = find_runtime(workspace, task, other_engine.name)
    except InputError as error:
        if not workspace.cluster:
            return runtime
        # A cluster's nodes come and go, so there the decision says that it lacks this probe.
        reason = str(error).rstrip(".")
        notes = (*runtime.notes, f"the probe on {other_engine.name} did not run: {reason}")
        return runtime.model_copy(update={"notes": notes})
    return runtime.model_copy(update={"other": other_runtime, "variants": (*runtime.variants, OTHER_ENGINE)})


def _build_runtime(workspace: WorkspaceFolder, task: Task, engine_name: str | None) -> Runtime:
    settings = workspace.settings
    chosen_engine = find_engine(engine_name or settings.rollout.engine)
    if isinstance(task, WorkspaceTask) and isinstance(task.binding, ImportedBinding):
        return _imported_runtime(workspace, task, task.binding)

    tasks = tasks_of(workspace)
    is_batched = task.source.is_batched
    engine = chosen_engine if is_batched else ENGINES[task.kind]
    if is_batched and not engine.runs_batched:
        raise InputError(f"The task {task.name} does not run on {engine.name}.")

    spec = task.spec
    machine = _probe_engine(workspace, engine, task)
    _check_zone_tasks(workspace)
    zones = {name: zone for name, zone in settings.cell.keep_out.items() if zone.task in (None, task.name)}
    unwatched_zones = [] if "tool" in spec.monitors else list(zones)
    safety_layer, safety_notes = _usable_safety_layer(settings.cell.safety_layer, spec.actions)
    engine_variants = (TIMESTEP, SOLVER) if is_batched else engine.variants
    return Runtime(
        engine=engine.name,
        versions={"simgate": __version__, **machine["versions"]},
        device=machine["device"],
        repeats="exact" if task.description.exact and engine.gpu_batch is None else "statistical",
        processor=machine["processor"],
        behaviour=_behaviour_versions(task, engine),
        task_sha256=task.sha256,
        plugins={f"{plugin.kind}/{plugin.name}": plugin.sha256[:16] for plugin in tasks.plugins.described},
        facts=TaskFacts.from_spec(spec, on_two_engines=is_batched),
        notes=(*task.description.notes, *safety_notes),
        config_changes=tuple(task.description.config_changes),
        undecided=tuple(task.description.undecided),
        unwatched=tuple(f"the keep-out zone {name}" for name in unwatched_zones),
        cell=settings.cell.model_copy(update={"keep_out": zones, "safety_layer": safety_layer}),
        opengl=requested_backend(),
        variants=(PLAIN, *engine_variants, NOISE),
    )


def _imported_runtime(workspace: WorkspaceFolder, task: WorkspaceTask, binding: ImportedBinding) -> Runtime:
    store = ImportStore(workspace.imported)
    gaps = [
        gap for gap in store.gaps if (gap.scenario.task, gap.scenario.simulator) == (task.spec.name, binding.simulator)
    ]
    return Runtime(
        engine=IMPORTED,
        device=binding.simulator,
        repeats="statistical",
        versions={},
        task_sha256=hash_value([task.sha256, store.sha256]),
        import_gaps=tuple(gaps),
        facts=TaskFacts.from_spec(task.spec),
    )


def _probe_engine(workspace: WorkspaceFolder, engine: Engine, task: Task) -> dict[str, Any]:
    """Return the engine's `versions`, `device` and `processor`, as they are where the task's episodes will run.

    Tasks that share an engine and an interpreter share the answer.
    """
    probes = workspace.remembered(_no_probes)
    key = (engine.name, task.source.is_batched, task.python)
    if key not in probes:
        probes[key] = _ask_engine(workspace, engine, task)
    return probes[key]


def _no_probes(_workspace: WorkspaceFolder) -> dict[tuple[str, bool, str | None], dict[str, Any]]:
    return {}


def _ask_engine(workspace: WorkspaceFolder, engine: Engine, task: Task) -> dict[str, Any]:
    batched = task.source.is_batched
    if workspace.cluster:
        return Cluster(workspace).probe(engine, task)
    if task.python:
        question = (engine.name, batched)
        return interpreter.ask(task.python, "simgate.engines.catalogue", question, workspace.log("rollout"))
    return engine.probe(batched)


def _check_zone_tasks(workspace: WorkspaceFolder) -> None:
    """Raise if a keep-out zone names a task that does not exist."""
    tasks = tasks_of(workspace)
    for name, zone in workspace.settings.cell.keep_out.items():
        if zone.task and zone.task not in tasks:
            raise InputError(
                f"params.yaml: cell.keep_out.{name}: there is no task '{zone.task}'. {suggest(zone.task, tasks)}"
            )


def _usable_safety_layer(layer: SafetyLayerSettings, actions: Actions) -> tuple[SafetyLayerSettings, list[str]]:
    """Return as much of the safety layer as can act on a task, with a note on the rest."""
    if not actions.can_stop:
        notes = ["the safety layer cannot act on it"] if layer.limits else []
        return SafetyLayerSettings(), notes
    if not actions.moves and layer.limits.get("speed_limit_m_s"):
        return layer.model_copy(update={"speed_limit_m_s": None}), ["the safety layer cannot limit its speed"]
    return layer, []


def _behaviour_versions(task: Task, engine: Engine) -> dict[str, int]:
    """Return the version of each part that the task's episodes depend on, leaving out the faults at version 1."""
    versions = episode_versions([task.name], [engine.name], FAULTS)
    return {
        part: version.number
        for part, version in versions.items()
        if version.number > 1 or not part.startswith(FAULT_PREFIX)
    }
