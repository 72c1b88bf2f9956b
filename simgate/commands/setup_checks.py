"""Check the set-up by using it: the engines, OpenGL, the stores, and each task and checkpoint."""

import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from simgate.engines.catalogue import ENGINES, Engine
from simgate.errors import InputError, SimgateError, describe
from simgate.evidence import signing
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.ledger import Ledger
from simgate.evidence.lineup import next_steps
from simgate.evidence.standing import current_suite
from simgate.evidence.store import open_vault
from simgate.evidence.tracking import DamagedIndex, MlflowTracking
from simgate.faults.base import Draw
from simgate.fleet.sources.files import open_source
from simgate.fleet.store import FleetStore
from simgate.gate.checks.repeats import RepeatSample
from simgate.gate.repeatability import repeat_sample
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.policies.interface import unchecked
from simgate.policies.lineup import Lineup
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.keys import context_key
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtime
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.hazards import read_register
from simgate.scenarios.library import load_files
from simgate.scenarios.schema import Scenario
from simgate.system import interpreter
from simgate.system.invocation import Invocation
from simgate.system.text import count, some
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.pipeline.graph import Pipeline

Status = Literal["ok", "warn", "fail"]
_TESTED_ISAAC = (
    "simgate has been run with the Newton back end on a CPU, and not with a GPU, PhysX, RTX cameras or Isaac Sim."
)
_LEAST_FREE_BYTES = 1 << 30
_REPEAT_EPISODES = 16
_REPEAT_BATCH = 4
"""Fewer slots than episodes, so that each slot is used again."""


@dataclass(frozen=True)
class SetupCheck:
    name: str
    status: Status
    detail: str
    """What was found, and how to mend it."""


def examine(workspace: WorkspaceFolder | None, scratch: Path) -> Iterator[SetupCheck]:
    """What the workspace does not use only warns. `scratch` takes the logs where there is no workspace."""
    yield _tried("git", _git)
    if workspace:
        found = _tried("settings", partial(_settings, workspace))
        yield found
        if found.status == "fail":
            return
    python, log = (workspace.python, workspace.log("doctor")) if workspace else (None, scratch / "doctor.log")
    for engine in ENGINES.values():
        yield _tried(f"engine/{engine.name}", partial(_engine, engine, python, log), "warn")
    yield _tried("rendering", lambda: interpreter.ask(python, "simgate.engines.opengl", None, log)["drew"], "warn")
    if workspace is None:
        yield SetupCheck("workspace", "warn", "This folder is in none. `simgate init DIR` makes one.")
        return
    yield from _stores(workspace)
    yield from _contents(workspace)


def _tried(name: str, check: Callable[[], str | tuple[Status, str]], otherwise: Status = "fail") -> SetupCheck:
    try:
        found = check()
    except (SimgateError, OSError) as error:
        return SetupCheck(name, otherwise, str(error) if isinstance(error, SimgateError) else describe(error))
    return SetupCheck(name, "ok", found) if isinstance(found, str) else SetupCheck(name, *found)


def _settings(workspace: WorkspaceFolder) -> str:
    with Pipeline(workspace, Invocation()) as pipeline:
        stages = pipeline.stages()
    return f"{count(len(stages), 'stage')}, with {workspace.settings.rollout.engine} for built-in tasks."


def _git() -> str:
    if not shutil.which("git"):
        raise InputError("git is not installed, and a workspace is a git repository. Install it.")
    return (
        f"{subprocess.run(['git', '--version'], capture_output=True, text=True, check=False).stdout.strip()}, "
        f"with Python {sys.version.split()[0]}."
    )


def _engine(engine: Engine, python: str | None, log: Path) -> tuple[Status, str]:
    found = interpreter.ask(python, "simgate.engines.catalogue", (engine.name, False), log)
    name, version = engine.packages[0], found["versions"][engine.packages[0]]
    text, tested = f"{name} {version}, on {found['device']}.", version.startswith(engine.tested)
    if not tested:
        text += f" That version has not been tested: these have, {some([one.rstrip('.') for one in engine.tested])}."
    if engine.name == "isaaclab":
        full = found["versions"].get("isaacsim")
        text += (
            f" Isaac Sim {full} will be started."
            if full
            else " Isaac Sim is absent, so tasks need the Newton back end."
        )
        text, tested = f"{text} {_TESTED_ISAAC}", tested and not full and found["device"] == "cpu"
    return "ok" if tested else "warn", text


def _stores(workspace: WorkspaceFolder) -> Iterator[SetupCheck]:
    def disk() -> tuple[Status, str]:
        (probe := workspace.state / "doctor.probe").write_bytes(b"")
        probe.unlink()
        if (free := shutil.disk_usage(workspace.state).free) < _LEAST_FREE_BYTES:
            return (
                "warn",
                f"Only {free >> 20:,} MiB are free. Deleting .simgate/episodes or .simgate/replays costs only time.",
            )
        return "ok", f"{free >> 30:,} GiB are free."

    def inbox() -> str:
        try:
            return f"{count(len(open_source(workspace.inbox, workspace.root).items()), 'file')}."
        except SimgateError as error:
            raise InputError(
                f"{error} Check paths.inbox in params.yaml, and for a bucket the AWS_ variables."
            ) from error

    def fleet() -> str:
        try:
            store = FleetStore(workspace.fleet)
        except SimgateError as error:
            raise InputError(f"{error} Restore it from git.") from error
        for lost in (unread for unread in store.still_unread() if unread.cause == "lost"):
            raise InputError(f"{lost.source} is lost: {lost.reason}. Take it in again with `simgate ingest`.")
        return f"{count(len(store.trials()), 'trial')} and {count(len(store.incidents()), 'incident')}."

    def mlflow() -> str:
        try:
            MlflowTracking(workspace).reach()
        except DamagedIndex:
            raise
        except SimgateError as error:
            raise InputError(f"{error} Start it, or check mlflow.tracking_uri and MLFLOW_TRACKING_URI.") from error
        return "It answers."

    def prefect() -> str:
        if not (address := os.environ.get("PREFECT_API_URL")):
            return "PREFECT_API_URL is not set, so each run starts a temporary server."
        try:
            urllib.request.urlopen(f"{address.rstrip('/')}/health", timeout=10).close()
        except (OSError, ValueError) as error:
            raise InputError(f"It does not answer: {describe(error)}. Start it, or unset PREFECT_API_URL.") from error
        return "It answers."

    def ledger() -> tuple[Status, str]:
        key, past = signing.public_of(signing.signing_key(workspace.root)), PastDecisions(workspace)
        if workspace.settings.ledger.bucket:
            from simgate.evidence.bucket import LedgerBucket

            LedgerBucket(workspace.settings.ledger).listing()
        if problems := past.soundness().problems:
            return "warn", f"{problems[0].text} `simgate audit verify` says more."
        return (
            "ok",
            f"{count(len(past.ledger.records), 'record')}. This machine signs with the key {signing.key_id(key)}.",
        )

    def remote() -> tuple[Status, str]:
        with open_vault(workspace, Ledger({})) as vault:
            if vault.reach():
                return "ok", "It answers."
        return (
            "warn",
            "DVC has none, so only this machine keeps the evidence. Set one with `dvc remote add -d NAME URL`.",
        )

    checks = (disk, inbox, fleet, ledger, remote, mlflow, prefect)
    return (_tried(f"store/{check.__name__}", check) for check in checks)


def _contents(workspace: WorkspaceFolder) -> Iterator[SetupCheck]:
    checkpoints, broken = list[Checkpoint](), set[str]()

    def read() -> tuple[Status, str]:
        checkpoints.extend(read_checkpoints(workspace))
        return ("ok", f"{count(len(checkpoints), 'checkpoint')}.") if checkpoints else ("warn", next_steps(workspace))

    def scenarios() -> tuple[Status, str]:
        found = [one for _, one in load_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])]
        if bare := sorted({task for one in checkpoints for task in one.tasks} - {one.task for one in found}):
            return (
                "warn",
                f"No scenario is of the task {some(bare)}. Write one in {workspace.label(workspace.scenarios)}/.",
            )
        return "ok", f"{count(len(found), 'scenario')} and {count(len(read_register(workspace).hazards), 'hazard')}."

    yield (listed := _tried("tasks", lambda: f"{some(list(tasks_of(workspace)), 12)}."))
    if listed.status == "fail":
        return
    for name in list(tasks_of(workspace)):
        if (found := _tried(f"task/{name}", partial(_task, workspace, name))).status == "fail":
            broken.add(name)
        if found.detail:
            yield found
    yield _tried("checkpoints", read)
    if not broken:
        yield _tried("scenarios", scenarios)
    for checkpoint in (one for one in checkpoints if broken.isdisjoint(one.tasks)):
        acts = _tried(f"checkpoint/{checkpoint.name}", partial(_checkpoint, workspace, checkpoint))
        yield acts
        is_gated = workspace.settings.candidate in (None, checkpoint.name)
        if (
            is_gated
            and acts.status != "fail"
            and any(tasks_of(workspace)[task].kind != "imported" for task in checkpoint.tasks)
        ):
            yield _tried(f"repeats/{checkpoint.name}", partial(_repeats, workspace, checkpoint))


def _task(workspace: WorkspaceFolder, name: str) -> tuple[Status, str]:
    if not isinstance(task := tasks_of(workspace)[name], WorkspaceTask):
        return "ok", ""
    if task.kind == "imported":
        return "ok", "Its episodes are imported."
    notes, repeats = task.description.notes, "exactly" if task.description.exact else "statistically"
    engine = "mujoco" if task.source.is_batched else task.kind
    text = f"It opens on {engine}, at {1 / task.spec.period_s:.4g} Hz, and its first steps repeat {repeats}."
    return ("warn", f"{text} In it, {'; '.join(notes)}.") if notes else ("ok", text)


def _checkpoint(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> tuple[Status, str]:
    """Two ticks of an episode on each task, which starts or reaches its server too."""
    checkpoint.check_fits(workspace)
    settings, doubts = workspace.settings.rollout.model_copy(update={"retries": 0}), []
    if not (run := [checkpoint.on(task) for task in checkpoint.tasks if tasks_of(workspace)[task].kind != "imported"]):
        return "ok", "Its episodes are imported."
    for one in run:
        spec = tasks_of(workspace)[one.task].spec
        [(_, result)] = dispatch_episodes(
            [Episode(one, Draw(0, time_limit_s=2 * spec.period_s))],
            find_runtime(workspace, one.task),
            settings,
            workspace,
        )
        if isinstance(result, EpisodeError):
            advice = (
                "Check its server, and `server` in its manifest."
                if one.manifest.server
                else "See .simgate/logs/rollout.log."
            )
            return "fail", f"On {one.task}, {result.error.rstrip('.')}. {advice}"
        doubts += unchecked(one.manifest, spec)
    if doubts:
        return "warn", f"It acts, but its manifest and its task do not both state {some(list(dict.fromkeys(doubts)))}."
    return "ok", "It fits its task, and acts."


def _repeats(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> tuple[Status, str]:
    """Make a run's check on a few episodes: stored ones where there are any, and otherwise new ones."""
    repeats: list[RepeatSample] = []
    for task in (task for task in checkpoint.tasks if tasks_of(workspace)[task].kind != "imported"):
        candidate = checkpoint.on(task)
        runtime = find_runtime(workspace, task)
        entries = current_suite(workspace, [task]).of_task(task)
        scenario = entries[0].scenario if entries else Scenario.of(tasks_of(workspace)[task].spec, id="plain")
        batch = _REPEAT_EPISODES if ENGINES[runtime.engine].slow_start else _REPEAT_BATCH
        settings = workspace.settings.rollout.model_copy(update={"workers": 1, "batch": batch, "trajectories": False})
        is_stored = len(EpisodeStore(workspace.episodes).load([context_key(runtime, candidate)])) > 0
        order = EpisodeRequest(candidate, scenario, candidate.sha256, _REPEAT_EPISODES)
        episodes = roll_out(workspace, [order], runtime, settings, use_store=is_stored).episodes
        for error in episodes["crash"].fill_null(episodes["error"]).drop_nulls():
            return "fail", f"In {scenario.id}, {error.rstrip('.')}."
        lineup = Lineup(candidate=candidate, baseline=None, checkpoints=(candidate,))
        repeats += repeat_sample(workspace, lineup, runtime, episodes, salt="doctor")
    statuses = {repeat.status for repeat in repeats}
    status: Status = "fail" if "insufficient" in statuses else "warn" if "warn" in statuses else "ok"
    return status, " ".join(map(str, repeats))
