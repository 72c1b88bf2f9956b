"""Run a sample of the episodes again, to see that they repeat."""

from simgate.experiments.repeatability import repeat_sample
from simgate.gate.decision import Today
from simgate.gate.repeats import Repeats
from simgate.policies.lineup import Lineups
from simgate.rollout.episodes import EPISODES
from simgate.rollout.keys import context_key
from simgate.rollout.runtime import Runtimes, ask_for_retry
from simgate.rollout.store import EpisodeStore
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    runtimes = Runtimes.read(results.runtime).tasks
    episodes = EPISODES.read(results.episodes)
    today = Today.read(results.today).date
    samples = []
    for lineup in Lineups.read(results.lineup).tasks:
        runtime = runtimes[lineup.task]
        of_task = repeat_sample(workspace, lineup, runtime, episodes, salt=str(today))
        differing = {repeat.checkpoint_sha256 for repeat in of_task if repeat.result == "differs"}
        for checkpoint in lineup.distinct():
            if checkpoint.sha256 in differing:  # What is stored is no evidence, so the next run starts afresh.
                ask_for_retry(workspace)
                EpisodeStore(workspace.episodes).drop(context_key(runtime, checkpoint))
        samples += of_task
    Repeats(samples=tuple(samples)).write(results.repeats)
