"""Write down what DVC cannot see for itself."""

import uuid
from datetime import UTC, datetime

import polars as pl

from simgate import __version__
from simgate.evidence.cards import read_training
from simgate.evidence.decisions import Past
from simgate.evidence.history import read_waivers
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.recording import finish_pending
from simgate.evidence.sources import find_sources
from simgate.fleet.identify.pins import read_pins
from simgate.gate.decision import Today
from simgate.gate.leaks import MARKS
from simgate.invocation import Invocation
from simgate.rollout.code import hash_all_code
from simgate.rollout.runtime import Code, Runtimes, find_runtimes, with_other_engine
from simgate.scenarios.expansions import read_growth
from simgate.scenarios.hazards import read_register
from simgate.scenarios.suite import Earned
from simgate.storage import write_atomic
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    asked, results = Invocation.current(), workspace.results
    finish_pending(workspace)
    past = Past(workspace)
    lineup = choose_lineups(workspace, asked.candidate, past.ledger)
    lineup.write(results.lineup)
    find_sources(workspace, lineup).write(results.sources)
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
    Runtimes(tasks=runtimes, retry=_retry_token(workspace)).write(results.runtime)
    Code(version=__version__, sha256=hash_all_code()).write(results.code)
    Today(date=datetime.now(UTC).date()).write(results.today)
    Earned(conditions=past.earned()).write(results.earned)
    read_growth(workspace).write(results.growth)
    read_pins(workspace.robots).write(results.pins)
    workspace.scenarios.mkdir(parents=True, exist_ok=True)


def _retry_token(workspace: Workspace) -> str:
    """New after a rollout that left errors, so that DVC runs that stage again."""
    token, episodes = workspace.state / "retry", workspace.results.episodes
    try:
        errors = episodes.is_file() and pl.read_parquet(episodes, columns=["error"], glob=False)["error"].count() > 0
    except pl.exceptions.PolarsError:
        errors = True
    if errors:
        write_atomic(token, uuid.uuid4().hex.encode())
    return token.read_text() if token.is_file() else ""
