"""Write the two policies: linear feedback, in the layout that rsl_rl exports, with the batch fixed at 1."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

GAINS = {
    # The gains are on the cart's position, the pole's angle, their two speeds, and the last action.
    "steady": [0.15, 3.0, 0.28, 0.7, -0.4],
    "twitchy": [0.6, 7.5, 0.9, 2.2, 0.0],
}

for name, gains in GAINS.items():
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["obs", "gains"], ["actions"], transB=1)],
        name=name,
        inputs=[helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, len(gains)])],
        outputs=[helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, 1])],
        initializer=[numpy_helper.from_array(np.array([gains], np.float32), "gains")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    save(model, Path(__file__).with_name(f"{name}.onnx"))
