"""Run an ONNX or TorchScript model for a whole wave of episodes in one call, on the engine's device.

A model is usually exported for one episode, so it has to be widened, and the widening may be wrong.

- `onnx_batch` and `torch_batch` each offer some ways to widen a model, with the cheapest first.
- `checks` compares a way with episodes that run alone.
- `starter` takes the first way that passes. If none does, it says so, and the policy runs on the host.
"""
