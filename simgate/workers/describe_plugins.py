"""A child process that imports the plug-ins that run in a worker, and reports what they offer."""

import json
import traceback
from typing import IO, Any

from simgate.errors import describe_error
from simgate.faults.plugins import describe_fault, find_fault_plugins
from simgate.policies.kinds import find_kind_plugins
from simgate.system.hashing import hash_file


def serve(question: bytes, answers: IO[str]) -> None:
    """Read the plug-ins' folder as JSON, and write one JSON line with either `plugins` or an `error`."""
    folder = json.loads(question)
    try:
        answer = json.dumps({"plugins": _describe_plugins(folder)})
    except Exception as error:
        traceback.print_exc()
        answer = json.dumps({"error": describe_error(error)})
    answers.write(answer + "\n")


def _describe_plugins(folder: str) -> list[dict[str, Any]]:
    faults = find_fault_plugins(folder).values()
    policy_kinds = find_kind_plugins(folder).values()
    return [
        {
            "kind": plugin.kind,
            "name": plugin.name,
            "origin": plugin.origin,
            "sha256": plugin.sha256,
            "stamps": {str(path): hash_file(path) for path in plugin.files.values()},
            "fault": describe_fault(plugin.registered) if plugin.kind == "fault" else None,
        }
        for plugin in (*faults, *policy_kinds)
    ]
