"""Diagnose a log for a caller in another interpreter.

It writes lines of JSON: its progress, an empty object from time to time to show that it is alive, and its answer.
"""

import json
import time
import traceback
from collections.abc import Callable
from typing import IO

import numpy as np

from simgate.diagnosis.diagnose import diagnose
from simgate.diagnosis.request import ReplayRequest, encode
from simgate.engines.task_code import describe_user_error

_HEARTBEAT_EVERY_S = 0.5
_Study = Callable[[ReplayRequest, Callable[[str], None], Callable[[], None]], object]
"""Takes the request, a function to call with its progress, and one to call to show that it is alive."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Answer one encoded `ReplayRequest` with its diagnosis."""
    answer_with(diagnose, question, answers)


def answer_with(study: _Study, question: bytes, answers: IO[str]) -> None:
    """Answer one encoded `ReplayRequest` with what a function makes of it."""
    last_heartbeat = time.monotonic()

    def report(step: str) -> None:
        answers.write(json.dumps({"progress": step}) + "\n")

    def show_life() -> None:
        nonlocal last_heartbeat
        if time.monotonic() - last_heartbeat > _HEARTBEAT_EVERY_S:
            answers.write("{}\n")
            last_heartbeat = time.monotonic()

    try:
        with np.errstate(invalid="ignore", over="ignore"):  # A wrong guess may make the physics diverge.
            answer = encode(study(ReplayRequest.decode(question), report, show_life))
    except Exception as error:
        traceback.print_exc()
        answer = json.dumps({"error": describe_user_error(error)})
    answers.write(answer + "\n")
