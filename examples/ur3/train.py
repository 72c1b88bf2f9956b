"""Train the example's checkpoints: small networks that imitate a scripted expert, by DAgger.

Usage: python examples/ur3/train.py [NAME ...]

They differ in their expert, in the faults that they met while learning and in how long they learned. Their seeds
are of the `data` purpose, which no evaluation shares.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPRegressor

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.engine import MujocoBatchedEnv
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.tasks.batched import build_task
from simgate.tasks.causes import between
from simgate.workspace import documents
from simgate.zoo.ur3.expert import STEADY, Expert
from simgate.zoo.ur3.pick_place import PickPlace

TASK = PickPlace()
INPUTS = ("part_pos", "part_yaw", "tool_pos", "tool_yaw", "gripper_width", "bin_pos", "obstacle_pos")
SLOTS = 128
BATCH_SIZE = 256
EPOCHS_PER_ROUND = 15
ACTION_NOISE_STD = 0.05
MAX_FEATURE = 12
"""A larger feature means that the part was knocked away. Such a frame teaches nothing."""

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
VARIED: list[Faults] = [WIDE | HEAVY, WIDE | OBSTACLE, NOISE | OBSTACLE, WIDE | DROPOUT]


@dataclass(frozen=True)
class Recipe:
    """How one checkpoint is trained."""

    description: str
    expert: Expert
    fault_sets: list[Faults] = field(default_factory=lambda: [{}])
    """These share each round's episodes equally."""
    rounds: int = 8
    episodes_per_round: int = 300
    hidden_units: int = 64


RECIPES = {
    "first-try": Recipe(
        "Cloned from a handful of demonstrations.", STEADY, rounds=1, episodes_per_round=40, hidden_units=32
    ),
    "narrow": Recipe("Only ever saw the part close to its nominal spot.", STEADY, [NARROW], rounds=3),
    "lab-only": Recipe("Trained in the nominal scene, with no fault.", Expert(gain=0.4), rounds=3),
    "light-grip": Recipe("Squeezes gently, to spare the part.", Expert(gain=0.4, squeeze=0.35), VARIED),
    "current": Recipe(
        "On the fleet today: careful, and briefly trained.",
        Expert(gain=0.32, speed=0.6),
        [*VARIED, LATENCY],
        rounds=2,
        episodes_per_round=150,
        hidden_units=32,
    ),
    "fast": Recipe("Tuned for cycle time, and never met latency.", Expert(gain=0.9, speed=0.8), VARIED, rounds=12),
    "robust": Recipe(
        "Trained long, under every kind of fault.", STEADY, [*VARIED, WIDE | LATENCY], rounds=14, episodes_per_round=400
    ),
}


def _feature_map() -> Floats:
    """Return a fixed matrix, (inputs, features), that gives the offsets that matter, each scaled to about one."""
    identity = np.eye(sum(TASK.spec.observations[name] for name in INPUTS))
    part, part_yaw, tool, tool_yaw, width, bin_pos, obstacle = np.split(identity, [3, 4, 7, 8, 9, 12])
    features = [
        (part - tool) / 0.03,
        (bin_pos - tool)[:2] / 0.08,  # x and y
        (obstacle - tool)[1:2] / 0.08,  # y
        tool[2:] / 0.04,  # height
        obstacle[2:] / 0.06,  # height
        (part_yaw - tool_yaw) / 0.3,
        tool_yaw / 0.5,
        width / 0.015,
    ]
    return np.concatenate(features).T


FEATURES = _feature_map()
CENTRE = np.array([0, 0, 0, 0, 1.5, 0.5, 2, 0.5, 0, 0, 4])
"""The network's input is `observations @ FEATURES - CENTRE`."""
WEIGHTS = np.array([4.0, 4.0, 4.0, 2.0, 1.0])
"""The weight of each action in the loss. A small error in a move matters more than one in the grip."""


def is_within_reach(features: Floats) -> Bools:
    """Return, for each frame, whether the part is still where the arm could pick it up."""
    within_reach: Bools = np.abs(features).max(axis=1) < MAX_FEATURE
    return within_reach


def new_network(hidden_layer_sizes: Sequence[int]) -> MLPRegressor:
    """Return an untrained network with a fixed seed."""
    rng = np.random.RandomState(0)
    return MLPRegressor(hidden_layer_sizes=hidden_layer_sizes, batch_size=BATCH_SIZE, alpha=1e-5, random_state=rng)


class DaggerPolicy:
    """A policy that lets the network drive, and records what the expert would do if it saw the true state.

    The expert drives until the network has been trained once.
    """

    stateful = False

    def __init__(self, env: MujocoBatchedEnv, expert: Expert, network: MLPRegressor) -> None:
        self._env = env
        self._expert = expert
        self._network = network
        self._rng = np.random.default_rng(0)
        self.features: list[Floats] = []
        self.labels: list[Floats] = []

    def reset(self, slot: int, seed: int) -> None:
        pass

    def act(self, slots: Ints, observations: Observations) -> Floats:
        features = np.concatenate([observations[name] for name in INPUTS], axis=1) @ FEATURES - CENTRE
        expert_actions = self._expert(self._env.read(slots).observations)
        usable = is_within_reach(features)
        self.features.append(features[usable])
        self.labels.append(expert_actions[usable] * WEIGHTS)

        is_trained = hasattr(self._network, "coefs_")
        actions: Floats = self._network.predict(features) / WEIGHTS if is_trained else expert_actions
        return actions + self._rng.normal(0.0, ACTION_NOISE_STD, actions.shape)


def train(name: str, recipe: Recipe) -> MLPRegressor:
    """Train a network. Each round runs new episodes, and then fits the frames of all rounds so far."""
    env = MujocoBatchedEnv(BatchedStepper(build_task(TASK), SLOTS))
    network = new_network((recipe.hidden_units, recipe.hidden_units))
    policy = DaggerPolicy(env, recipe.expert, network)
    scenarios = [Scenario(id=name, task=TASK.spec.name, purpose="data", faults=faults) for faults in recipe.fault_sets]
    episodes_per_scenario = recipe.episodes_per_round // len(scenarios)

    for round_index in range(recipe.rounds):
        episodes = []
        for scenario in scenarios:
            for draw in draw_episodes(scenario, f"{name}/{round_index}", episodes_per_scenario):
                episodes.append(QueuedEpisode(0, 0, draw))
        results = [result for _, result in run_episodes(env, [policy], episodes)]

        features = np.concatenate(policy.features)
        labels = np.concatenate(policy.labels)
        for _ in range(EPOCHS_PER_ROUND):
            network.partial_fit(features, labels)

        successes = sum(getattr(result, "success", False) for result in results)  # An error has no `success`.
        print(f"{name}, round {round_index + 1}: {successes}/{len(results)} succeeded, loss {network.loss_:.4f}")
    return network


def to_onnx(network: MLPRegressor) -> onnx.ModelProto:
    """Return one graph from raw observations to actions."""
    matrices = list(network.coefs_)
    biases = list(network.intercepts_)

    # Fold the feature map into the first layer, and the loss weights into the last.
    biases[0] = biases[0] - CENTRE @ matrices[0]
    matrices[0] = FEATURES @ matrices[0]
    matrices[-1] = matrices[-1] / WEIGHTS
    biases[-1] = biases[-1] / WEIGHTS

    nodes = []
    tensors = []
    layer_input = "obs"
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        tensors.append(numpy_helper.from_array(matrix.astype(np.float32), f"weight{layer}"))
        tensors.append(numpy_helper.from_array(bias.astype(np.float32), f"bias{layer}"))
        operands = [layer_input, f"weight{layer}", f"bias{layer}"]
        if layer == len(matrices) - 1:
            nodes.append(helper.make_node("Gemm", operands, ["actions"]))
        else:
            nodes.append(helper.make_node("Gemm", operands, [f"sum{layer}"]))
            nodes.append(helper.make_node("Relu", [f"sum{layer}"], [f"hidden{layer}"]))
            layer_input = f"hidden{layer}"

    graph = helper.make_graph(
        nodes,
        name="policy",
        inputs=[helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", len(FEATURES)])],
        outputs=[helper.make_tensor_value_info("actions", TensorProto.FLOAT, ["batch", len(WEIGHTS)])],
        initializer=tensors,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _manifest(recipe: Recipe) -> dict[str, object]:
    spec = TASK.spec
    return {
        "format": 1,
        "task": spec.name,
        "kind": "onnx",
        "entry": "policy.onnx",
        "observations": list(INPUTS),
        "description": recipe.description,
        "units": {name: spec.units[name] for name in INPUTS},
        "action": {"mode": spec.actions.mode, "scale": spec.actions.scale and list(spec.actions.scale)},
        "control_hz": round(1 / spec.period_s),
    }


def main(names: Sequence[str]) -> None:
    """Train the named checkpoints, and write each into checkpoints/NAME beside this file."""
    for name in names:
        folder = Path(__file__).parent / "checkpoints" / name
        folder.mkdir(parents=True, exist_ok=True)
        network = train(name, RECIPES[name])
        onnx.save(to_onnx(network), folder / "policy.onnx")
        (folder / "manifest.yaml").write_text(documents.dump(_manifest(RECIPES[name])))


if __name__ == "__main__":
    main(sys.argv[1:] or list(RECIPES))
