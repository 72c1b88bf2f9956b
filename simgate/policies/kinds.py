"""Policy kinds by name. Each is imported only when a checkpoint needs it."""

import pkgutil

from simgate.policies.base import Policy, PolicySpec

KINDS = {
    "onnx": "simgate.policies.onnx_policy:OnnxPolicy",
    "python": "simgate.policies.python_policy:load_python",
}


def load_policy(spec: PolicySpec) -> Policy:
    policy: Policy = pkgutil.resolve_name(KINDS[spec.kind])(spec)
    return policy
