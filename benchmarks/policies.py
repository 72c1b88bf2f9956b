"""Time an ONNX policy whose batch is fixed at 1, as rsl_rl exports it: through simgate, and with a call an episode.

Usage: python benchmarks/policies.py

The model has the size of a walking policy's: 48 values in, layers of 512, 256 and 128, and 12 actions.
"""

import tempfile
import timeit
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, save

from simgate.arrays import Floats
from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy

INPUTS = 48
HIDDEN_LAYERS = (512, 256, 128)
ACTIONS = 12
EPISODES = 128
TICKS = 50


def write_model(path: Path, rng: np.random.Generator) -> None:
    """Write a network with random weights, whose batch is fixed at 1."""
    nodes = []
    weights = []
    layer_input = "obs"
    for layer, (fan_in, fan_out) in enumerate(pairwise((INPUTS, *HIDDEN_LAYERS, ACTIONS))):
        matrix = rng.normal(0, fan_in**-0.5, (fan_in, fan_out)).astype(np.float32)
        weights.append(numpy_helper.from_array(matrix, f"w{layer}"))
        layer_output = "actions" if layer == len(HIDDEN_LAYERS) else f"out{layer}"
        nodes.append(helper.make_node("Gemm", [layer_input, f"w{layer}"], [f"sum{layer}"]))
        nodes.append(helper.make_node("Elu", [f"sum{layer}"], [layer_output]))
        layer_input = layer_output
    graph = helper.make_graph(
        nodes,
        name="policy",
        inputs=[helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, INPUTS])],
        outputs=[helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, ACTIONS])],
        initializer=weights,
    )
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)


def microseconds_per_action(act_for_all_episodes: Callable[[], Floats]) -> float:
    """Return the time of one episode's action, in the best of five runs."""
    best_s = min(timeit.repeat(act_for_all_episodes, number=TICKS, repeat=5))
    return best_s / (TICKS * EPISODES) * 1e6


def main() -> None:
    """Check that both sides give the same actions, and print their times."""
    rng = np.random.default_rng(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "policy.onnx"
        write_model(path, rng)
        policy = load_policy(PolicySpec("onnx", folder, path.name, {"obs": INPUTS}, ACTIONS))
        session = onnxruntime.InferenceSession(path, options)
    observations = rng.normal(size=(EPISODES, INPUTS)).astype(np.float32)
    slots = np.arange(EPISODES)

    def act_through_simgate() -> Floats:
        return policy.act(slots, {"obs": observations.astype(np.float64)})

    def act_with_a_call_each() -> Floats:
        return np.concatenate([session.run(None, {"obs": row[None]})[0] for row in observations])

    assert np.allclose(act_through_simgate(), act_with_a_call_each(), atol=1e-4)
    simgate_us = microseconds_per_action(act_through_simgate)
    plain_us = microseconds_per_action(act_with_a_call_each)
    speedup = plain_us / simgate_us
    print(f"An action takes {simgate_us:.1f} µs, and {plain_us:.1f} µs with a call each: {speedup:.1f} times.")


if __name__ == "__main__":
    main()
