"""Build actors with random weights, and export them with rsl_rl's own code. The tests use these too.

This needs the interpreter that has Isaac Lab.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from simgate.policies.base import PolicySpec

VECTOR = "policy"
"""The name of the observation group that is no image."""
ENTRIES = {"onnx": "policy.onnx", "torchscript": "policy.pt"}


def make_actor(
    width: int = 48,
    actions: int = 12,
    hidden_layers: Sequence[int] = (512, 256, 128),
    memory: str | None = None,
    memory_width: int = 256,
    memory_layers: int = 1,
    images: Mapping[str, Sequence[int]] | None = None,
) -> Any:
    """Return an actor of rsl_rl's, by default with the size of a walking policy.

    `memory` is `lstm` or `gru`. `images` has each camera group's shape, as (channels, height, width). With a `width`
    of 0, the actor takes nothing else.
    """
    import torch
    from rsl_rl.models import CNNModel, MLPModel, RNNModel
    from tensordict import TensorDict

    shapes: dict[str, Sequence[int]] = {VECTOR: (width,)} if width else {}
    shapes.update(images or {})
    example = TensorDict({group: torch.zeros(1, *shape) for group, shape in shapes.items()}, [1])
    arguments = (example, {"actor": list(shapes)}, "actor", actions, list(hidden_layers), "elu", bool(width))
    torch.manual_seed(0)
    if images:
        actor = CNNModel(*arguments, cnn_cfg={"output_channels": [4, 4], "kernel_size": 3, "stride": 2})
    elif memory:
        actor = RNNModel(*arguments, rnn_type=memory, rnn_hidden_dim=memory_width, rnn_num_layers=memory_layers)
    else:
        actor = MLPModel(*arguments)
    if width:
        actor.obs_normalizer.update(0.5 + 2 * torch.randn(64, width))
    return actor.eval()


def export_actor(actor: Any, folder: Path, kind: str) -> Path:
    """Export an actor as `onnx` or `torchscript`, as rsl_rl's runner does after training, and return the file."""
    from rsl_rl.runners import OnPolicyRunner

    runner = SimpleNamespace(alg=SimpleNamespace(get_policy=lambda: actor))
    export = OnPolicyRunner.export_policy_to_onnx if kind == "onnx" else OnPolicyRunner.export_policy_to_jit
    export(runner, str(folder), ENTRIES[kind])
    return folder / ENTRIES[kind]


def spec_for(path: Path, observations: Mapping[str, int], actions: int, **fields: Any) -> PolicySpec:
    """Return the spec that loads a model's file."""
    kind = "onnx" if path.suffix == ".onnx" else "torchscript"
    return PolicySpec(kind, str(path.parent), path.name, observations, actions, **fields)
