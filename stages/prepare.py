"""Write down what DVC cannot see for itself, such as the date and the versions of simgate and the engine.

Later stages depend on these files, so DVC runs them again when any of this changes.
"""

from datetime import UTC, datetime

import polars as pl

from simgate import __version__
from simgate.evidence.adverse import gather_adverse
from simgate.evidence.batches import restore_batches
from simgate.evidence.cards import read_training
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.git_history import read_waivers
from simgate.evidence.input_files import find_input_files
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.recording import finish_pending
from simgate.evidence.served_models import with_served_models
from simgate.gate.checks.leaks import FINGERPRINTS
from simgate.gate.evidence import Today
from simgate.gate.plugin_code import plugin_hashes
from simgate.gate.risks import read_estimates
from simgate.identification.pins import read_pins
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.keys import context_key
from simgate.rollout.runtime import CodeVersion, Runtime, Runtimes, ask_for_retry, find_runtimes, with_other_engine
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.expansions import read_expansions
from simgate.scenarios.hazards import read_hazard_register
from simgate.scenarios.suite import PromotedScenarios
from simgate.system.code_hash import hash_all_code
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Choose the checkpoints to compare, and write the history, the runtimes and the other inputs of later stages."""
    invocation = Invocation.current()
    results = workspace.results

    # The record of past decisions must be whole before anything reads it.
    finish_pending(workspace)
    past = PastDecisions(workspace)
    restore_batches(workspace, past.ledger)

    # The candidate, the checkpoints that it is compared with, and the files that its evidence comes from.
    lineups = choose_lineups(workspace, invocation.candidate, past.ledger)
    lineups.write(results.lineup)
    sources = find_input_files(workspace, lineups)
    sources.write(results.input_files)

    # What past decisions say.
    adverse = gather_adverse(workspace, past, lineups, sources)
    adverse.write(results.adverse)
    past.shipped_criteria(lineups.candidate.tasks).write(results.shipped)
    past.history().write(results.history)
    past.check_integrity().write(results.integrity)

    # What `simgate risk` has estimated.
    read_estimates(workspace, [lineups.candidate.sha256, *adverse.twins]).write(results.risks)

    # What the checkpoints were trained on, for the leak check.
    training, fingerprints = read_training(workspace, lineups, past)
    training.write(results.training)
    FINGERPRINTS.write(fingerprints, results.fingerprints)

    # What people have written down.
    read_hazard_register(workspace).write(results.hazards)
    waivers = read_waivers(workspace)
    waivers.write(results.waivers)

    # What runs the episodes, and when.
    runtimes = _find_runtimes(workspace, lineups, invocation.engine)
    runtimes = with_served_models(workspace, runtimes, lineups, past.decisions, waivers)
    Runtimes(tasks=runtimes, retry=_retry_token(workspace)).write(results.runtime)
    CodeVersion(version=__version__, sha256=hash_all_code()).write(results.code)
    Today(date=datetime.now(UTC).date()).write(results.today)

    # What the suite is built from.
    PromotedScenarios(conditions=past.promoted_conditions()).write(results.promoted)
    read_expansions(workspace, lineups.candidate.tasks).write(results.expansions)
    read_pins(workspace.robots).write(results.pins)
    workspace.scenarios.mkdir(parents=True, exist_ok=True)  # The scenarios stage depends on it, even if it is empty.


def _find_runtimes(workspace: WorkspaceFolder, lineups: Lineups, engine: str | None) -> dict[str, Runtime]:
    """Return each task's runtime as a decision records it, by the task's name."""
    plain = find_runtimes(workspace, lineups.candidate.tasks, engine)
    with_probes = {task: with_other_engine(workspace, task, runtime) for task, runtime in plain.items()}

    runtimes = {}
    for lineup in lineups.tasks:
        runtime = with_probes[lineup.task]
        is_mixed = _store_has_other_processors(workspace, lineup, runtime)
        runtimes[lineup.task] = runtime.model_copy(update={"mixed_processors": is_mixed})

    plugins = plugin_hashes(workspace)
    return {task: runtime.model_copy(update={"plugins": plugins}) for task, runtime in runtimes.items()}


def _store_has_other_processors(workspace: WorkspaceFolder, lineup: Lineup, runtime: Runtime) -> bool:
    """Return whether any stored episode of the lineup may come from another kind of processor than the runtime's."""
    store = EpisodeStore(workspace.episodes)
    contexts = (context_key(runtime, checkpoint) for checkpoint in lineup.distinct())
    return not all(store.is_all_from(context, runtime.processor) for context in contexts)


def _retry_token(workspace: WorkspaceFolder) -> str:
    """Return a token that is new after a rollout that left errors, so that DVC runs that stage again."""
    if _last_rollout_left_errors(workspace):
        ask_for_retry(workspace)
    path = workspace.retry_token
    return path.read_text() if path.is_file() else ""


def _last_rollout_left_errors(workspace: WorkspaceFolder) -> bool:
    path = workspace.results.episodes
    if not path.is_file():
        return False
    try:
        errors = pl.read_parquet(path, columns=["error"], glob=False)["error"]
    except pl.exceptions.PolarsError:
        return True  # A table that cannot be read must be made again too.
    return errors.count() > 0
