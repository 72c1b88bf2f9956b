"""Read the log and diagnostic messages of ROS 1, ROS 2 and Foxglove."""

from collections.abc import Iterator
from typing import Any

from simgate.fleet.logs.flattening import fields_of

LEVELS_BY_TYPE: dict[str, dict[int, str]] = {
    "rcl_interfaces/Log": {30: "warning", 40: "error", 50: "fatal"},
    "rosgraph_msgs/Log": {4: "warning", 8: "error", 16: "fatal"},
    "roslib/Log": {4: "warning", 8: "error", 16: "fatal"},
    "foxglove/Log": {3: "warning", 4: "error", 5: "fatal"},
    "foxglove_msgs/Log": {3: "warning", 4: "error", 5: "fatal"},
    "diagnostic_msgs/DiagnosticArray": {1: "warning", 2: "error", 3: "error"},
    "diagnostic_msgs/DiagnosticStatus": {1: "warning", 2: "error", 3: "error"},
}
"""For each type of message, the codes of the levels above `info`."""
_STALE_DIAGNOSTIC = 3


def warnings_and_errors(type_name: str, topic: str, message: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the source, level and text of each entry above `info`. Only a DiagnosticArray has several entries."""
    levels = LEVELS_BY_TYPE[type_name]
    for entry in fields_of(message).get("status", [message]):
        fields = fields_of(entry)
        code: Any = fields.get("level")
        is_named = isinstance(code, str) and code.lower() in levels.values()
        level = code.lower() if is_named else levels.get(code)
        if not level:
            continue
        text = str(fields.get("msg", fields.get("message", "")))
        if code == _STALE_DIAGNOSTIC and type_name.startswith("diagnostic"):
            text = f"stale: {text}"
        yield str(fields.get("name") or topic), level, text
