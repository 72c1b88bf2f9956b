"""Policy kinds by name. Each is imported only when a checkpoint needs it."""

import pkgutil

from simgate.policies.base import Policy, PolicySpec

KINDS = {
    "onnx": "simgate.policies.onnx_policy:OnnxPolicy",
    "python": "simgate.policies.python_policy:load_python",
    "torchscript": "simgate.policies.torch_policy:TorchPolicy",
    "openpi": "simgate.policies.servers.openpi:load_openpi",
    "groot": "simgate.policies.servers.groot:load_groot",
}
SERVED = ("openpi", "groot")


def load_policy(spec: PolicySpec) -> Policy:
    policy: Policy = pkgutil.resolve_name(KINDS[spec.kind])(spec)
    return policy
