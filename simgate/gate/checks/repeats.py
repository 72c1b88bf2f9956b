"""Check that the stored episodes repeat. `gate.repeatability` runs a sample of them again, and this judges it."""

import operator
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from simgate.gate.checks.check import Check, Status
from simgate.gate.checks.served import ServedAnswers
from simgate.policies.lineup import Lineup
from simgate.system.text import count
from simgate.workspace.storage import Record, RecordPart


class RepeatSample(RecordPart):
    """The result of running a sample of one checkpoint's episodes on one task again."""

    task: str
    checkpoint: str
    checkpoint_sha256: str
    result: Literal["exact", "statistical", "unseeded", "differs", "errors"]
    """`unseeded` means that the episodes repeat only statistically, though they should repeat exactly."""
    episodes: int
    changed: int | None = None
    """The number of episodes that ended differently. It is set only if the result is `differs`."""
    went_well: tuple[int, int] | None = None
    """The number of successes with no violation: as stored, and when run again. It is set only with `changed`."""
    error: str | None = None

    @property
    def status(self) -> Status:
        """The status of the check on this sample."""
        if self.result in ("differs", "errors"):
            return "insufficient"
        return "warn" if self.result == "unseeded" else "pass"

    def __str__(self) -> str:
        sample = f"{count(self.episodes, 'episode')} of {self.checkpoint}"
        if self.result == "errors":
            return f"{sample} could not be run again, so nothing shows that they repeat: {self.error}."
        if self.result == "exact":
            return f"{sample} repeated exactly in a fresh worker, at another batch size."
        if self.result == "statistical":
            return f"{sample} repeated statistically in a fresh worker, at another batch size."
        if self.result == "unseeded":
            return (
                f"{sample} repeated only statistically, so the policy or the task draws random numbers that do not "
                "follow the episode's seed."
            )
        assert self.went_well
        stored_successes, rerun_successes = self.went_well
        return (
            f"Of {sample} that were run again, {self.changed:,} ended differently, and {rerun_successes:,} succeeded "
            f"with no violation, against {stored_successes:,} before. An episode must depend on its seed alone: put "
            "every file that the policy loads into its checkpoint, keep its memory in a class and not in a global, "
            "and let no reset of the task build on an earlier one."
        )


class RepeatSamples(Record):
    """All the samples that one run of the gate repeated."""

    samples: tuple[RepeatSample, ...] = ()
    served: tuple[ServedAnswers, ...] = Field(default=(), exclude_if=operator.not_)
    """How the policy servers answered their fixed requests afterwards."""


def check_repeats(repeats: RepeatSamples, lineup: Lineup) -> Iterator[Check]:
    """Yield a check for the candidate's sample on the lineup's task, and one for the baseline's."""
    for sample in repeats.samples:
        if sample.task != lineup.task:
            continue
        name = "repeats" if sample.checkpoint_sha256 == lineup.candidate.sha256 else "repeats/baseline"
        numbers: dict[str, float] = {"episodes": sample.episodes}
        if sample.changed:
            numbers["changed"] = sample.changed
        yield Check(name=name, status=sample.status, reason=str(sample), numbers=numbers)
