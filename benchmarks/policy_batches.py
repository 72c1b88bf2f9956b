"""Time a tick of a policy at 4,096 environments: through simgate, and as a plain batched call of the same model.

Usage: .venv-isaac/bin/python benchmarks/policy_batches.py [--device cuda:0]

The models are rsl_rl's exports, with a walking policy's size. simgate gets seven terms in double precision, as views of
one array. The plain call gets one float32 tensor: in torch for TorchScript, and in ONNX Runtime for ONNX. The exit
status is 1 if simgate takes more than twice as long. Set SIMGATE_PUBLIC_DATA to include the Go2 checkpoints.
"""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from exported_policies import ENTRIES, VECTOR, export_actor, make_actor, spec_for
from tensordict import TensorDict

from simgate.policies import onnx_graph
from simgate.policies.base import BatchablePolicy
from simgate.policies.batches.onnx_batch import open_batch_session
from simgate.policies.kinds import load_policy
from simgate.policies.onnx_policy import OnnxPolicy
from simgate.system.devices import TorchDevice, torch_device

ENVIRONMENTS = 4096
TERMS = {"gyro": 3, "gravity": 3, "command": 3, "angles": 12, "speeds": 12, "last_action": 12, "velocity": 3}
GO2_TERMS = {name: width for name, width in TERMS.items() if name != "velocity"}
ACTIONS = 12
ROUNDS = 15
MOST_RATIO = 2.0

Call = Callable[[], object]


def best_times_ms(calls: list[Call], device: TorchDevice) -> list[float]:
    """Return each call's shortest time. They take turns, so that other work on the machine slows them alike."""
    best_s = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            started = time.perf_counter()
            call()
            device.synchronise()
            best_s[index] = min(best_s[index], time.perf_counter() - started)
    return [1e3 * seconds for seconds in best_s]


def through_simgate(path: Path, terms: dict[str, int], device: TorchDevice) -> Call:
    """Return a call that runs one tick of the model's batch."""
    policy = load_policy(spec_for(path, terms, ACTIONS))
    assert isinstance(policy, BatchablePolicy)
    batch = policy.start_batch(ENVIRONMENTS, device)
    if batch is None:
        raise SystemExit(f"{path.name} does not run as one batch.")
    vectors = torch.randn(ENVIRONMENTS, sum(terms.values()), dtype=torch.float64, device=device.name)
    observations = dict(zip(terms, vectors.split(list(terms.values()), dim=1), strict=True))
    return lambda: batch.act(observations)


def plain_torch(actor: Any, device: TorchDevice) -> Call:
    """Return a call of the actor itself, as in rsl_rl's play script."""
    observations = TensorDict({VECTOR: torch.randn(ENVIRONMENTS, actor.obs_dim, device=device.name)}, [ENVIRONMENTS])
    actor.to(device.name)
    call: Call = torch.no_grad()(lambda: actor(observations))
    return call


def plain_onnx(path: Path, device: TorchDevice) -> Call:
    """Return a call of ONNX Runtime's `run`, for the model with its batch axis freed."""
    model = OnnxPolicy(spec_for(path, TERMS, ACTIONS)).model
    freed = onnx_graph.with_free_batch_axis(path, model.state_batch_axes)
    onnx_graph.free_reshapes(freed.graph, 1)
    session, _ = open_batch_session(freed.SerializeToString(), device.name)
    inputs = {"obs": torch.randn(ENVIRONMENTS, sum(TERMS.values())).numpy(), **model.first_states(ENVIRONMENTS)}
    return lambda: session.run(None, inputs)


def plain_go2(path: Path, device: TorchDevice) -> Call:
    """Return a call of a Go2 checkpoint's networks on a batch of histories."""
    module = torch.jit.load(path, map_location=device.name)
    history = torch.randn(ENVIRONMENTS, *module.history.shape[1:], device=device.name)

    def act() -> object:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            if hasattr(module, "student_encoder"):
                latent = module.student_encoder(history.flatten(1))
            else:
                without_goal = history[:, :, module.obs_no_goal_mask]
                latent, _ = module.student_moe_encoder(history.flatten(1), without_goal.flatten(1))
            return module.actor(torch.cat([latent, history[:, -1]], dim=1))

    return act


def comparisons(folder: Path, device: TorchDevice) -> Iterator[tuple[str, list[Call]]]:
    """Yield each model's name, with its call through simgate and its plain call."""
    actors = {
        "one layer of 8": make_actor(hidden_layers=[8]),
        "512-256-128": make_actor(),
        "LSTM": make_actor(memory="lstm"),
        "GRU": make_actor(memory="gru"),
    }
    for name, actor in actors.items():
        paths = {kind: export_actor(actor, folder / name, kind) for kind in ENTRIES}
        for kind, path in paths.items():
            plain = plain_onnx(path, device) if kind == "onnx" else plain_torch(actor, device)
            yield f"{name}, {kind}", [through_simgate(path, TERMS, device), plain]
    public_data = os.environ.get("SIMGATE_PUBLIC_DATA")
    for path in sorted(Path(public_data).glob("policies/go2/*.pt")) if public_data else []:
        yield path.stem, [through_simgate(path, GO2_TERMS, device), plain_go2(path, device)]


def main() -> None:
    """Print both times for each model. The smallest shows simgate's own cost, so its ratio is not judged."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = torch_device(parser.parse_args().device)
    torch.set_num_threads(1)  # A worker has one thread for torch too.
    too_slow = []
    with tempfile.TemporaryDirectory() as folder:
        for name, calls in comparisons(Path(folder), device):
            simgate_ms, plain_ms = best_times_ms(calls, device)
            ratio = simgate_ms / plain_ms
            print(f"{name:<32} {simgate_ms:7.2f} ms, and {plain_ms:7.2f} ms plain: {ratio:.2f} times", flush=True)
            if ratio > MOST_RATIO and not name.startswith("one layer"):
                too_slow.append(name)
    if too_slow:
        raise SystemExit(f"More than {MOST_RATIO:g} times a plain call: {'; '.join(too_slow)}.")


if __name__ == "__main__":
    main()
