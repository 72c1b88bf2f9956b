"""Do the stored episodes repeat? `experiments.repeatability` runs a sample of them again, and this judges it."""

from collections.abc import Iterator
from typing import Literal

from simgate.gate.checks.check import Check, Status
from simgate.policies.lineup import Lineup
from simgate.system.text import count
from simgate.workspace.storage import Record, RecordPart


class RepeatSample(RecordPart):
    """What came of running a sample of one checkpoint's episodes on one task again."""

    task: str
    checkpoint: str
    checkpoint_sha256: str
    result: Literal["exact", "statistical", "unseeded", "differs", "errors"]
    """`unseeded` repeats statistically where it should repeat exactly."""
    episodes: int
    changed: int | None = None
    went_well: tuple[int, int] | None = None
    """As stored, and when run again. Like `changed`, it is given only where they differ."""
    error: str | None = None

    @property
    def status(self) -> Status:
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
        return (
            f"Of {sample} that were run again, {self.changed:,} ended otherwise, and {self.went_well[1]:,} went well "
            f"against {self.went_well[0]:,}. An episode must depend on its seed alone: put every file that the policy "
            "loads into its checkpoint, keep its memory in a class and not in a global, and let no reset of the task "
            "build on an earlier one."
        )


class RepeatSamples(Record):
    samples: tuple[RepeatSample, ...] = ()


def check_repeats(repeats: RepeatSamples, lineup: Lineup) -> Iterator[Check]:
    for repeat in repeats.samples:
        if repeat.task == lineup.task:
            name = "repeats" if repeat.checkpoint_sha256 == lineup.candidate.sha256 else "repeats/baseline"
            numbers = {"episodes": repeat.episodes} | ({"changed": repeat.changed} if repeat.changed else {})
            yield Check(name=name, status=repeat.status, reason=str(repeat), numbers=dict(numbers))
