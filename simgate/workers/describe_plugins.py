"""Import the plug-ins that run in a worker, and say what they offer."""

import json
import traceback
from typing import IO

from simgate.errors import describe
from simgate.faults.plugins import describe_fault, find_fault_plugins
from simgate.policies.kinds import find_kind_plugins
from simgate.system.hashing import hash_file


def serve(question: bytes, answers: IO[str]) -> None:
    folder = json.loads(question)
    try:
        described = [
            {
                "kind": plugin.kind,
                "name": plugin.name,
                "origin": plugin.origin,
                "sha256": plugin.sha256,
                "stamps": {str(path): hash_file(path) for path in plugin.files.values()},
                "fault": describe_fault(plugin.registered) if plugin.kind == "fault" else None,
            }
            for plugin in (*find_fault_plugins(folder).values(), *find_kind_plugins(folder).values())
        ]
        answer = json.dumps({"plugins": described})
    except Exception as error:
        traceback.print_exc()
        answer = json.dumps({"error": describe(error)})
    answers.write(answer + "\n")
