"""Run a sample of the episodes again, to see that they repeat."""

from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.checks.served import ask_served_models
from simgate.gate.evidence import Today
from simgate.gate.repeatability import repeat_samples
from simgate.policies.lineup import Lineups
from simgate.rollout.keys import context_key
from simgate.rollout.runtime import Runtimes, ask_for_retry
from simgate.rollout.store import EpisodeStore
from simgate.rollout.table import EPISODES
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Repeat a sample that changes with the date, and write repeats.json."""
    results = workspace.results
    runtimes = Runtimes.read(results.runtime).tasks
    episodes = EPISODES.read(results.episodes)
    today = Today.read(results.today).date

    lineups = Lineups.read(results.lineup).tasks
    samples_by_task = repeat_samples(workspace, lineups, runtimes, episodes, salt=str(today))

    samples = []
    for lineup in lineups:
        runtime = runtimes[lineup.task]
        task_samples = samples_by_task[lineup.task]
        samples += task_samples

        differing = {sample.checkpoint_sha256 for sample in task_samples if sample.result == "differs"}
        for checkpoint in lineup.distinct():
            if checkpoint.sha256 in differing:
                # Stored episodes that do not repeat are no evidence, so the next run starts afresh.
                ask_for_retry(workspace)
                EpisodeStore(workspace.episodes).drop(context_key(runtime, checkpoint))
    served = ask_served_models(workspace, lineups, runtimes)
    RepeatSamples(samples=tuple(samples), served=served).write(results.repeats)
