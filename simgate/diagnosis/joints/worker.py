"""Measure a robot's joints for a caller in another interpreter."""

from typing import IO

from simgate.diagnosis.joints.measure import measure_robot
from simgate.diagnosis.worker import answer_with


def serve(question: bytes, answers: IO[str]) -> None:
    """Answer one encoded `ReplayRequest`."""
    answer_with(lambda request, _on_progress, show_life: measure_robot(request, show_life), question, answers)
