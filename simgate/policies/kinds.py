"""Policy kinds by name. The runtime of each is imported only when a checkpoint needs it."""

import pkgutil
import sys
from abc import ABC, abstractmethod
from typing import ClassVar

from simgate.errors import InputError
from simgate.policies.base import Policy, PolicySpec
from simgate.workspace.registration import Plugin, find_plugins, register_policy_kind, registered_in


class PolicyKind(ABC):
    """A way to load a checkpoint. A manifest names it under `kind`."""

    name: ClassVar[str]

    @abstractmethod
    def load(self, spec: PolicySpec) -> Policy:
        """Load the checkpoint whose files are in `spec.folder`."""


class _LoadedByName(PolicyKind):
    loader: ClassVar[str]

    def load(self, spec: PolicySpec) -> Policy:
        policy: Policy = pkgutil.resolve_name(self.loader)(spec)
        return policy


@register_policy_kind
class Onnx(_LoadedByName):
    name = "onnx"
    loader = "simgate.policies.onnx_policy:OnnxPolicy"


@register_policy_kind
class TorchScript(_LoadedByName):
    name = "torchscript"
    loader = "simgate.policies.torch_policy:TorchPolicy"


@register_policy_kind
class Python(_LoadedByName):
    name = "python"
    loader = "simgate.policies.python_policy:load_python"


@register_policy_kind
class Openpi(_LoadedByName):
    name = "openpi"
    loader = "simgate.policies.servers.openpi:load_openpi"


@register_policy_kind
class Groot(_LoadedByName):
    name = "groot"
    loader = "simgate.policies.servers.groot:load_groot"


KINDS: dict[str, type[PolicyKind]] = {kind.name: kind for kind in registered_in([sys.modules[__name__]], "policy_kind")}
SERVED = (Openpi.name, Groot.name)
IMPORTED = "imported"
"""Stands in place of a kind, for a checkpoint that simgate never runs."""


def find_kind_plugins(folder: str) -> dict[str, Plugin]:
    plugins = find_plugins(folder, "policy_kind", [*KINDS, IMPORTED])
    for plugin in plugins.values():
        if not issubclass(plugin.registered, PolicyKind) or plugin.registered.__abstractmethods__:
            raise InputError(f"{plugin.origin}: {plugin.name} must derive from PolicyKind, and have a method `load`.")
    return plugins


def load_policy(spec: PolicySpec) -> Policy:
    kind = KINDS.get(spec.kind) or find_kind_plugins(spec.plugins)[spec.kind].registered
    return kind().load(spec)
