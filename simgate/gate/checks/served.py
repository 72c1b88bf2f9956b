"""Check that each policy server still has the model that its checkpoint's episodes and trials belong to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from simgate.gate.checks.check import Check
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.base import PolicyError
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.runtime import Runtime
from simgate.rollout.served_model import OtherModel, ServedModel
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import RecordPart


class ServedAnswers(RecordPart):
    """How a checkpoint's server answered the fixed requests of one task, after the episodes had run."""

    task: str
    checkpoint: str
    checkpoint_sha256: str
    result: Literal["same", "untelling", "differs", "unanswered"]
    """`untelling` means that no difference was found, and that the answers would hardly show one."""
    error: str = ""


def ask_served_models(
    workspace: WorkspaceFolder, lineups: Sequence[Lineup], runtimes: Mapping[str, Runtime]
) -> tuple[ServedAnswers, ...]:
    """Compare the servers of the candidate and the baselines with the fingerprints in the runtimes.

    A server that does not answer for one task is not asked for the rest, since each try may take its whole timeout.
    """
    compared = [checkpoint for lineup in lineups for checkpoint in (lineup.candidate, lineup.distinct_baseline)]
    served = [checkpoint for checkpoint in compared if checkpoint and checkpoint.manifest.server]
    served.sort(key=lambda checkpoint: checkpoint.sha256)  # Each checkpoint's server then starts only once.
    all_answers = []
    unanswered = set()
    for checkpoint in served:
        if checkpoint.sha256 not in unanswered:
            answers = ask_served_model(workspace, checkpoint, runtimes[checkpoint.task])
            all_answers.append(answers)
            if answers.result == "unanswered":
                unanswered.add(checkpoint.sha256)
    return tuple(all_answers)


def ask_served_model(workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime) -> ServedAnswers:
    """Compare one checkpoint's server with its fingerprint in the runtime."""
    subject = {"task": checkpoint.task, "checkpoint": checkpoint.name, "checkpoint_sha256": checkpoint.sha256}
    try:
        fingerprint = ServedModel(workspace, checkpoint, runtime).fingerprint
    except OtherModel as change:
        return ServedAnswers(**subject, result="differs", error=change.finding.rstrip("."))
    except PolicyError as error:
        return ServedAnswers(**subject, result="unanswered", error=str(error).rstrip("."))
    if checkpoint.sha256 not in runtime.served:
        return ServedAnswers(**subject, result="unanswered", error="it had no fingerprint when the run began")
    return ServedAnswers(**subject, result="same" if fingerprint.is_telling else "untelling")


def next_waiver_id(checkpoint_sha256: str, last_waiver: str) -> str:
    """Return the id of the waiver that gives up a checkpoint's fingerprints. Each such waiver serves only once."""
    return waiver_id("served", checkpoint_sha256, last_waiver)


def last_waiver_id(checkpoint_sha256: str, waivers: Waivers) -> str:
    """Return the id of the last committed waiver that gave up the checkpoint's fingerprints, or an empty string."""
    last_waiver = ""
    while waivers.find(next_waiver_id(checkpoint_sha256, last_waiver)):
        last_waiver = next_waiver_id(checkpoint_sha256, last_waiver)
    return last_waiver


def check_served_models(
    answers: Iterable[ServedAnswers], runtimes: Mapping[str, Runtime], waivers: Waivers
) -> Iterator[Check]:
    """Yield a check for each served checkpoint, on all its tasks together, and one for a waiver of its fingerprints."""
    by_checkpoint: dict[str, list[ServedAnswers]] = {}
    for task_answers in answers:
        by_checkpoint.setdefault(task_answers.checkpoint_sha256, []).append(task_answers)
    for sha256, of_checkpoint in by_checkpoint.items():
        yield _check_checkpoint(of_checkpoint, runtimes, waivers)
        last_waiver = last_waiver_id(sha256, waivers)
        if last_waiver:
            name = of_checkpoint[0].checkpoint
            finding = f"The server of {name} has answered as another model, and its fingerprint was taken anew."
            yield waivers.check(f"served-anew/{name}", last_waiver, "warn", finding, remedy="")


def _check_checkpoint(answers: Sequence[ServedAnswers], runtimes: Mapping[str, Runtime], waivers: Waivers) -> Check:
    checkpoint = answers[0].checkpoint
    sha256 = answers[0].checkpoint_sha256
    name = f"served/{checkpoint}"
    for task_answers in answers:
        if task_answers.result != "differs":
            continue
        finding = f"The model behind {checkpoint} is in doubt: on {task_answers.task}, {task_answers.error}."
        if sha256 not in runtimes[task_answers.task].served:
            return Check(name=name, status="insufficient", reason=f"{finding} Serve one model on all of them.")
        remedy = "Serve the first model again, or add the new one as a checkpoint with its own hash"
        waiver = next_waiver_id(sha256, last_waiver_id(sha256, waivers))
        return waivers.check(name, waiver, "insufficient", finding, remedy)

    errors = [task_answers.error for task_answers in answers if task_answers.result == "unanswered"]
    if errors:
        reason = f"Nothing shows which model the server of {checkpoint} has: {errors[0]}."
        return Check(name=name, status="insufficient", reason=reason)

    telling_count = sum(task_answers.result == "same" for task_answers in answers)
    if telling_count < len(answers):
        tasks = short_list([task_answers.task for task_answers in answers if task_answers.result == "untelling"], 3)
        reason = (
            f"On {tasks}, the answers of {checkpoint} to the fixed requests are too noisy, or too much alike, to tell "
            "its model from another. A swap may go unnoticed there."
        )
        return Check(name=name, status="warn", reason=reason)
    reason = f"The server of {checkpoint} answers as its fingerprint says, on {count(telling_count, 'task')}."
    return Check(name=name, status="info", reason=reason)
