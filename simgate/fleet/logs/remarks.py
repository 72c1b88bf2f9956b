"""The log and diagnostic messages of ROS 1, ROS 2 and Foxglove."""

from collections.abc import Iterator
from typing import Any

from simgate.fleet.logs.decoding import fields_of

LEVELS: dict[str, dict[int, str]] = {
    "rcl_interfaces/Log": {30: "warning", 40: "error", 50: "fatal"},
    "rosgraph_msgs/Log": {4: "warning", 8: "error", 16: "fatal"},
    "roslib/Log": {4: "warning", 8: "error", 16: "fatal"},
    "foxglove/Log": {3: "warning", 4: "error", 5: "fatal"},
    "foxglove_msgs/Log": {3: "warning", 4: "error", 5: "fatal"},
    "diagnostic_msgs/DiagnosticArray": {1: "warning", 2: "error", 3: "error"},
    "diagnostic_msgs/DiagnosticStatus": {1: "warning", 2: "error", 3: "error"},
}
"""By type of message: the levels above `info`."""


def remarks(kind: str, topic: str, message: Any) -> Iterator[tuple[str, str, str]]:
    """The source, level and text of each."""
    fields = fields_of(message)
    for entry in map(fields_of, fields.get("status", [message])):
        code = entry.get("level")
        named = code.lower() if isinstance(code, str) and code.lower() in LEVELS[kind].values() else None
        if level := named or LEVELS[kind].get(code):  # type: ignore[arg-type]
            stale = "stale: " if code == 3 and kind.startswith("diagnostic") else ""
            yield str(entry.get("name") or topic), level, stale + str(entry.get("msg", entry.get("message", "")))
