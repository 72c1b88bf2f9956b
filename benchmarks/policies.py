"""An ONNX policy whose batch is fixed at 1, as rsl_rl exports it: through simgate, and with a call for each episode.

Usage: python benchmarks/policies.py

The model has the size of a walking policy's: 48 values in, layers of 512, 256 and 128, and 12 actions.
"""

import tempfile
import timeit
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, save

from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy

WIDTHS, EPISODES = (48, 512, 256, 128, 12), 128


def write_model(path: Path, rng: np.random.Generator) -> None:
    nodes, weights, last = [], [], "obs"
    for layer, shape in enumerate(pairwise(WIDTHS)):
        weights.append(numpy_helper.from_array(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32), f"w{layer}"))
        nodes.append(helper.make_node("Gemm", [last, f"w{layer}"], [f"sum{layer}"]))
        last = "actions" if shape[1] == WIDTHS[-1] else f"out{layer}"
        nodes.append(helper.make_node("Elu", [f"sum{layer}"], [last]))
    taken, given = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])]
        for name, width in (("obs", WIDTHS[0]), ("actions", WIDTHS[-1]))
    )
    graph = helper.make_graph(nodes, "policy", taken, given, weights)
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)


def main() -> None:
    rng, options = np.random.default_rng(0), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        write_model(path := Path(folder) / "policy.onnx", rng)
        policy = load_policy(PolicySpec("onnx", folder, path.name, {"obs": WIDTHS[0]}, WIDTHS[-1]))
        session = onnxruntime.InferenceSession(path, options)
    seen, slots = rng.normal(size=(EPISODES, WIDTHS[0])).astype(np.float32), np.arange(EPISODES)
    ways = (
        lambda: policy.act(slots, {"obs": seen.astype(np.float64)}),
        lambda: np.concatenate([session.run(None, {"obs": row[None]})[0] for row in seen]),
    )
    assert np.allclose(ways[0](), ways[1](), atol=1e-4)
    ours_s, plain_s = (min(timeit.repeat(way, number=50, repeat=5)) / (50 * EPISODES) for way in ways)
    print(
        f"An action takes {ours_s * 1e6:.1f} µs, and {plain_s * 1e6:.1f} µs with a call each: "
        f"{plain_s / ours_s:.1f} times."
    )


if __name__ == "__main__":
    main()
