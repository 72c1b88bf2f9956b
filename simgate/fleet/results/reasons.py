"""Tell from an episode's `failure_reason` whether the harness failed, or the policy."""

import re
from typing import Literal

from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.cells import word_key
from simgate.system.text import slug

Ending = Literal["error", "failure"]
"""An `error` is the fault of the harness, the simulator or the machine. A `failure` is the policy's."""

_INFRASTRUCTURE = r"(harness|infra|infrastructure|sim|simulator|simulation|env|environment|worker|server|renderer)"
_HARNESS_FAULT = re.compile(
    r"((unhandled|uncaught)-)?exception|error|errored|traceback.*"
    rf"|{_INFRASTRUCTURE}-(error|exception|crash|crashed|died|killed|lost|unreachable|unavailable|disconnected|timeout)"
    r"|connection-?(closed|lost|refused|reset|error|timeout).*|broken-pipe|physics-diverged"
    r"|(cuda-)?(oom|out-of-memory)(-.*)?|oomkilled|segfault|segmentation-fault.*|sigsegv|sigkill|preempted"
)
"""Only what cannot mean anything else. A `crash` may be the robot's, and a `timeout` the task's."""
_NAMES_THE_POLICY = re.compile(r"\b(policy|model|actions?|nan)\b")


def mapped_ending(reason: str, mapping: SourceMapping) -> Ending | None:
    """Return what the mapping's `failure_reasons` say of a reason, or of its part before a colon."""
    endings = {word_key(word): ending for word, ending in mapping.failure_reasons.items()}
    return endings.get(word_key(reason)) or endings.get(word_key(_heading(reason)))


def usual_ending(reason: str) -> Ending:
    """Return `error` for a reason that plainly blames the harness. Any other reason leaves a failure a failure."""
    if _HARNESS_FAULT.fullmatch(slug(_heading(reason))) and not _NAMES_THE_POLICY.search(slug(reason)):
        return "error"
    return "failure"


def _heading(reason: str) -> str:
    return reason.partition(":")[0].strip()
