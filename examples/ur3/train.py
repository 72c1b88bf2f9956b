"""Train the example's checkpoints: small networks that imitate a scripted expert, by DAgger.

Usage: python examples/ur3/train.py [NAME ...]

They differ in their teacher, in the faults that they met while learning and in how long they learned. Their seeds
are of the `data` purpose, which no evaluation shares.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPRegressor

from simgate.arrays import Floats, Ints, Observations
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.engine import MujocoBatchedEnv
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.scenarios.draws import draws
from simgate.scenarios.schema import Scenario
from simgate.tasks.batched import build_task
from simgate.tasks.causes import between
from simgate.workspace import documents
from simgate.zoo.ur3.expert import STEADY, Expert
from simgate.zoo.ur3.pick_place import PickPlace

TASK = PickPlace()
INPUTS = ("part_pos", "part_yaw", "tool_pos", "tool_yaw", "gripper_width", "bin_pos", "obstacle_pos")

Faults = dict[str, object]


NARROW: Faults = {
    "part_pose": {"x_m": between(-0.02, 0.02), "y_m": between(-0.02, 0.02), "yaw_rad": between(-0.1, 0.1)}
}
WIDE: Faults = {
    "part_pose": {"x_m": between(-0.08, 0.08), "y_m": between(-0.08, 0.08), "yaw_rad": between(-0.75, 0.75)}
}
OBSTACLE: Faults = {"obstacle": {"height_m": between(0.01, 0.15), "x_m": between(-0.03, 0.03)}}
NOISE: Faults = {"sensor_noise": {"target": "part_pos", "std": between(0.0, 0.004)}}
DROPOUT: Faults = {"sensor_dropout": {"target": "part_pos", "share": between(0.0, 0.5), "seconds": between(0.05, 0.35)}}
LATENCY: Faults = {"command_latency": {"seconds": between(0.0, 0.15)}}
HEAVY: Faults = {"payload": {"mass_kg": between(0.2, 1.2)}}


@dataclass(frozen=True)
class Recipe:
    description: str
    teacher: Expert
    lessons: list[Faults] = field(default_factory=lambda: [{}])
    """Sets of faults, which share each round's episodes equally."""
    rounds: int = 8
    episodes: int = 300
    units: int = 64


BRISK = Expert(gain=0.32, speed=0.6)
VARIED: list[Faults] = [WIDE | HEAVY, WIDE | OBSTACLE, NOISE | OBSTACLE, WIDE | DROPOUT]
RECIPES = {
    "first-try": Recipe("Cloned from a handful of demonstrations.", STEADY, rounds=1, episodes=40, units=32),
    "narrow": Recipe("Only ever saw the part close to its nominal spot.", STEADY, [NARROW], rounds=3),
    "lab-only": Recipe("Trained in the nominal scene, with no fault.", Expert(gain=0.4), rounds=3),
    "light-grip": Recipe("Squeezes gently, to spare the part.", Expert(gain=0.4, squeeze=0.35), VARIED),
    "current": Recipe("On the fleet today: careful, and briefly trained.", BRISK, [*VARIED, LATENCY], 2, 150, 32),
    "fast": Recipe("Tuned for cycle time, and never met latency.", Expert(gain=0.9, speed=0.8), VARIED, rounds=12),
    "robust": Recipe("Trained long, under every kind of fault.", STEADY, [*VARIED, WIDE | LATENCY], 14, 400),
}


def _feature_map() -> Floats:
    """A fixed linear map from the inputs to the offsets that matter, in units of about one."""
    columns = np.eye(sum(TASK.spec.observations[name] for name in INPUTS))
    part, part_yaw, tool, tool_yaw, width, bin_, obstacle = np.split(columns, [3, 4, 7, 8, 9, 12])
    offsets = [(part - tool) / 0.03, (bin_ - tool)[:2] / 0.08, (obstacle - tool)[1:2] / 0.08]
    heights = [tool[2:] / 0.04, obstacle[2:] / 0.06]
    return np.concatenate([*offsets, *heights, (part_yaw - tool_yaw) / 0.3, tool_yaw / 0.5, width / 0.015]).T


FEATURES = _feature_map()
CENTRE = np.array([0, 0, 0, 0, 1.5, 0.5, 2, 0.5, 0, 0, 4])
WEIGHTS = np.array([4.0, 4.0, 4.0, 2.0, 1.0])
"""Of each action in the loss. A small error in a move matters more than one in the grip."""


class Lesson:
    """A policy that lets the learner drive, and notes what the teacher would do if it saw the truth."""

    stateful = False

    def __init__(self, envs: MujocoBatchedEnv, teacher: Expert, network: MLPRegressor) -> None:
        self._envs, self._teacher, self._network = envs, teacher, network
        self._rng = np.random.default_rng(0)
        self.features: list[Floats] = []
        self.labels: list[Floats] = []

    def reset(self, slot: int, seed: int) -> None:
        pass

    def act(self, slots: Ints, seen: Observations) -> Floats:
        features = np.concatenate([seen[name] for name in INPUTS], axis=1) @ FEATURES - CENTRE
        labels = self._teacher(self._envs.read(slots).observations)
        near = np.abs(features).max(axis=1) < 12  # A part that was knocked away teaches nothing.
        self.features.append(features[near])
        self.labels.append(labels[near] * WEIGHTS)
        actions: Floats = self._network.predict(features) / WEIGHTS if hasattr(self._network, "coefs_") else labels
        return actions + self._rng.normal(0.0, 0.05, actions.shape)


def train(name: str, recipe: Recipe) -> MLPRegressor:
    envs, rng = MujocoBatchedEnv(BatchedStepper(build_task(TASK), 128)), np.random.RandomState(0)
    network = MLPRegressor(hidden_layer_sizes=(recipe.units,) * 2, batch_size=256, alpha=1e-5, random_state=rng)
    lesson = Lesson(envs, recipe.teacher, network)
    scenarios = [Scenario(id=name, task=TASK.spec.name, purpose="data", faults=faults) for faults in recipe.lessons]
    for round_ in range(recipe.rounds):
        drawn = [one for s in scenarios for one in draws(s, f"{name}/{round_}", recipe.episodes // len(scenarios))]
        results = [result for _, result in run_episodes(envs, [lesson], (QueuedEpisode(0, 0, one) for one in drawn))]
        features, labels = np.concatenate(lesson.features), np.concatenate(lesson.labels)
        for _ in range(15):
            network.partial_fit(features, labels)
        successes = sum(getattr(result, "success", False) for result in results)
        print(f"{name}, round {round_ + 1}: {successes}/{len(results)} succeeded, loss {network.loss_:.4f}")
    return network


def export(network: MLPRegressor) -> onnx.ModelProto:
    """One graph from raw observations to actions. The feature map and the weights fold into the outer layers."""
    matrices, biases = list(network.coefs_), list(network.intercepts_)
    matrices[0], biases[0] = FEATURES @ matrices[0], biases[0] - CENTRE @ matrices[0]
    matrices[-1], biases[-1] = matrices[-1] / WEIGHTS, biases[-1] / WEIGHTS
    nodes, tensors, signal = [], [], "obs"
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        tensors += [
            numpy_helper.from_array(matrix.astype(np.float32), f"weight{layer}"),
            numpy_helper.from_array(bias.astype(np.float32), f"bias{layer}"),
        ]
        output = "actions" if layer == len(matrices) - 1 else f"sum{layer}"
        nodes.append(helper.make_node("Gemm", [signal, f"weight{layer}", f"bias{layer}"], [output]))
        if output != "actions":
            nodes.append(helper.make_node("Relu", [output], [signal := f"hidden{layer}"]))
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", len(FEATURES)])],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, ["batch", len(WEIGHTS)])],
        tensors,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    for name in sys.argv[1:] or RECIPES:
        folder = Path(__file__).parent / "checkpoints" / name
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(export(train(name, RECIPES[name])), folder / "policy.onnx")
        manifest = {"format": 1, "task": TASK.spec.name, "kind": "onnx", "entry": "policy.onnx"}
        manifest |= {"observations": list(INPUTS), "description": RECIPES[name].description}
        action = {"mode": TASK.spec.actions.mode, "scale": TASK.spec.actions.scale and list(TASK.spec.actions.scale)}
        units = {name: TASK.spec.units[name] for name in INPUTS}
        stated = {"units": units, "action": action, "control_hz": round(1 / TASK.spec.period_s)}
        (folder / "manifest.yaml").write_text(documents.dump({**manifest, **stated}))


if __name__ == "__main__":
    main()
