"""Load a checkpoint that is being added, in the interpreter that runs the rollouts.

Only a load shows the width that a TorchScript module takes, and what a LeRobot policy needs from the Hugging Face Hub.
"""

import importlib.util
import json
import sys
import traceback
from pathlib import Path
from typing import IO

from simgate.errors import describe_error
from simgate.policies.base import PolicySpec
from simgate.policies.kinds import Lerobot, TorchScript, load_policy

PACKAGE_BY_KIND = {TorchScript.name: "torch", Lerobot.name: "lerobot"}
"""The kinds that are loaded, and the package that each needs."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Load the checkpoint of a spec. The answer has an `error`, or says which package is `missing`, or is empty."""
    spec = PolicySpec(**json.loads(question))
    package = PACKAGE_BY_KIND[spec.kind]
    answer = {}
    try:
        if not importlib.util.find_spec(package):
            answer["missing"] = f"{package} is not installed in {sys.executable}"
        elif spec.kind == Lerobot.name:
            _load_and_pin(spec)
        else:
            load_policy(spec)
    except Exception as error:
        traceback.print_exc()
        answer["error"] = describe_error(error)
    answers.write(json.dumps(answer) + "\n")


def _load_and_pin(spec: PolicySpec) -> None:
    """Load a LeRobot policy from its own files. If those are not enough, add what it asks the Hub for."""
    from simgate.policies.lerobot.hub import settle_cache
    from simgate.policies.lerobot.policy import LerobotPolicy

    try:
        LerobotPolicy(spec, tries_blocks=False)
    except Exception:  # Each library has its own error for a file that is not cached. Any other is raised again.
        LerobotPolicy(spec, may_download=True, tries_blocks=False)
        settle_cache(Path(spec.folder))
        LerobotPolicy(spec, tries_blocks=False)
