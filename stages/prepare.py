"""Write down what DVC cannot see for itself."""

from datetime import UTC, datetime

import polars as pl

from simgate import __version__
from simgate.evidence.adverse import gather_adverse
from simgate.evidence.batches import restore_batches
from simgate.evidence.cards import read_training
from simgate.evidence.decisions import PastDecisions
from simgate.evidence.history import read_waivers
from simgate.evidence.input_files import find_sources
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.recording import finish_pending
from simgate.gate.checks.leaks import MARKS
from simgate.gate.decision import Today
from simgate.gate.plugin_code import plugin_hashes
from simgate.identification.pins import read_pins
from simgate.policies.lineup import Lineup
from simgate.rollout.keys import context_key
from simgate.rollout.runtime import CodeVersion, Runtime, Runtimes, ask_for_retry, find_runtimes, with_other_engine
from simgate.rollout.store import EpisodeStore
from simgate.scenarios.expansions import read_growth
from simgate.scenarios.hazards import read_register
from simgate.scenarios.suite import PromotedScenarios
from simgate.system.code_hash import hash_all_code
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    asked, results = Invocation.current(), workspace.results
    finish_pending(workspace)
    past = PastDecisions(workspace)
    restore_batches(workspace, past.ledger)
    lineup = choose_lineups(workspace, asked.candidate, past.ledger)
    lineup.write(results.lineup)
    sources = find_sources(workspace, lineup)
    sources.write(results.sources)
    gather_adverse(workspace, past, lineup, sources).write(results.adverse)
    past.shipped(lineup.candidate.tasks).write(results.shipped)
    past.history().write(results.history)
    past.soundness().write(results.soundness)
    training, marks = read_training(workspace, lineup, past)
    training.write(results.training)
    MARKS.write(marks, results.marks)
    read_register(workspace).write(results.hazards)
    read_waivers(workspace).write(results.waivers)
    runtimes = find_runtimes(workspace, lineup.candidate.tasks, asked.engine)
    runtimes = {task: with_other_engine(workspace, task, runtime) for task, runtime in runtimes.items()}
    runtimes = {task.task: _with_stored_processors(workspace, task, runtimes[task.task]) for task in lineup.tasks}
    plugins = plugin_hashes(workspace)
    runtimes = {task: runtime.model_copy(update={"plugins": plugins}) for task, runtime in runtimes.items()}
    Runtimes(tasks=runtimes, retry=_retry_token(workspace)).write(results.runtime)
    CodeVersion(version=__version__, sha256=hash_all_code()).write(results.code)
    Today(date=datetime.now(UTC).date()).write(results.today)
    PromotedScenarios(conditions=past.earned()).write(results.earned)
    read_growth(workspace, lineup.candidate.tasks).write(results.growth)
    read_pins(workspace.robots).write(results.pins)
    workspace.scenarios.mkdir(parents=True, exist_ok=True)


def _with_stored_processors(workspace: WorkspaceFolder, lineup: Lineup, runtime: Runtime) -> Runtime:
    store = EpisodeStore(workspace.episodes)
    contexts = (context_key(runtime, checkpoint) for checkpoint in lineup.distinct())
    is_mixed = not all(store.is_all_from(context, runtime.processor) for context in contexts)
    return runtime.model_copy(update={"mixed_processors": is_mixed})


def _retry_token(workspace: WorkspaceFolder) -> str:
    """New after a rollout that left errors, so that DVC runs that stage again."""
    token = workspace.retry_token
    episodes = workspace.results.episodes
    try:
        errors = episodes.is_file() and pl.read_parquet(episodes, columns=["error"], glob=False)["error"].count() > 0
    except pl.exceptions.PolarsError:
        errors = True
    if errors:
        ask_for_retry(workspace)
    return token.read_text() if token.is_file() else ""
