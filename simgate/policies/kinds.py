"""The kinds of policy that a manifest can name. Each kind's runtime is imported only when a checkpoint needs it."""

import importlib.util
import pkgutil
import sys
from abc import ABC, abstractmethod
from typing import ClassVar

from simgate.errors import InputError
from simgate.policies.base import Policy, PolicySpec
from simgate.workspace.registration import Plugin, find_plugins, register_policy_kind, registered_in


class PolicyKind(ABC):
    """A loader for one format of checkpoint.

    To add a format, derive from this class, set `name`, write `load`, and decorate the class with
    `register_policy_kind`. simgate makes an instance with no arguments, in the rollout worker.
    """

    name: ClassVar[str]
    """The name that a manifest gives as its `kind`."""

    @abstractmethod
    def load(self, spec: PolicySpec) -> Policy:
        """Load the checkpoint whose files are in `spec.folder`, and return it as a `Policy`.

        The policy must take the observations in `spec.names`, and give actions of `spec.actions` values. Read only
        files in that folder, because the checkpoint's hash covers no others.
        """


class _LazyKind(PolicyKind):
    """A kind that imports its `loader`, written as `MODULE:NAME`, on first use."""

    loader: ClassVar[str]

    def load(self, spec: PolicySpec) -> Policy:
        policy: Policy = pkgutil.resolve_name(self.loader)(spec)
        return policy


@register_policy_kind
class Onnx(_LazyKind):
    """An ONNX model, run by ONNX Runtime."""

    name = "onnx"
    loader = "simgate.policies.onnx_policy:OnnxPolicy"


@register_policy_kind
class TorchScript(_LazyKind):
    """A TorchScript module, run by torch."""

    name = "torchscript"
    loader = "simgate.policies.torch_policy:TorchPolicy"


@register_policy_kind
class Python(_LazyKind):
    """A function or a class in a Python file."""

    name = "python"
    loader = "simgate.policies.python_policy:load_python"


@register_policy_kind
class Lerobot(PolicyKind):
    """A `pretrained_model` folder, run by the lerobot package."""

    name = "lerobot"

    def load(self, spec: PolicySpec) -> Policy:
        if not importlib.util.find_spec("lerobot"):
            raise InputError(
                f"lerobot is not installed in {sys.executable}. Name an interpreter that has it in rollout.python, or "
                "in the task's `python`."
            )
        from simgate.policies.lerobot.policy import LerobotPolicy

        try:
            return LerobotPolicy(spec)
        except OSError as error:
            raise InputError(
                f"a file is missing. If it is from the Hugging Face Hub, add the policy again to fetch it: {error}"
            ) from error


@register_policy_kind
class Openpi(_LazyKind):
    """A policy server that speaks openpi's websocket protocol."""

    name = "openpi"
    loader = "simgate.policies.servers.openpi:load_openpi"


@register_policy_kind
class Groot(_LazyKind):
    """A policy server that speaks GR00T's ZeroMQ protocol."""

    name = "groot"
    loader = "simgate.policies.servers.groot:load_groot"


KINDS: dict[str, type[PolicyKind]] = {kind.name: kind for kind in registered_in([sys.modules[__name__]], "policy_kind")}
"""The built-in kinds, by name."""
SERVED_KINDS = (Openpi.name, Groot.name)
IMPORTED = "imported"
"""The `kind` of a checkpoint that simgate never runs, and whose results are imported."""


def find_kind_plugins(folder: str) -> dict[str, Plugin]:
    """Find the plug-ins that add a policy kind, and check that each is a complete `PolicyKind`."""
    plugins = find_plugins(folder, "policy_kind", [*KINDS, IMPORTED])
    for plugin in plugins.values():
        if not issubclass(plugin.registered, PolicyKind) or plugin.registered.__abstractmethods__:
            raise InputError(f"{plugin.origin}: {plugin.name} must derive from PolicyKind, and have a method `load`.")
    return plugins


def load_policy(spec: PolicySpec) -> Policy:
    """Load a checkpoint with the built-in kind or the plug-in that its spec names."""
    kind = KINDS.get(spec.kind) or find_kind_plugins(spec.plugins)[spec.kind].registered
    return kind().load(spec)
