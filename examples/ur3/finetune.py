"""Fine-tune one of the example's networks on exported datasets. It stands in for a team's own training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import polars as pl
from onnx import numpy_helper
from sklearn.neural_network import MLPRegressor
from train import CENTRE, FEATURES, WEIGHTS, export

from simgate.arrays import Floats

EPOCHS = 30


def read(datasets: Sequence[Path]) -> tuple[Floats, Floats]:
    """Features and labels. A part that was knocked away teaches nothing."""
    files = [file for dataset in datasets for file in sorted(dataset.glob("data/*/*.parquet"))]
    frames = pl.concat(pl.read_parquet(file, columns=["observation.state", "action"]) for file in files)
    features = frames["observation.state"].to_numpy() @ FEATURES - CENTRE
    near = np.abs(features).max(axis=1) < 12
    return features[near], frames["action"].to_numpy()[near] * WEIGHTS


def load(model: Path) -> MLPRegressor:
    """The inverse of `export`."""
    tensors = [numpy_helper.to_array(one).astype(np.float64) for one in onnx.load(model).graph.initializer]
    matrices, biases = tensors[::2], tensors[1::2]
    matrices[0] = np.linalg.lstsq(FEATURES, matrices[0])[0]
    biases[0] = biases[0] + CENTRE @ matrices[0]
    matrices[-1], biases[-1] = matrices[-1] * WEIGHTS, biases[-1] * WEIGHTS
    sizes, rng = [len(bias) for bias in biases[:-1]], np.random.RandomState(0)
    network = MLPRegressor(hidden_layer_sizes=sizes, batch_size=256, alpha=1e-5, random_state=rng)
    network.partial_fit(np.zeros((256, len(CENTRE))), np.zeros((256, len(WEIGHTS))))  # That makes its arrays.
    for own, trained in zip([*network.coefs_, *network.intercepts_], [*matrices, *biases], strict=True):
        own[:] = trained
    return network


def finetune(model: Path, datasets: Sequence[Path], out: Path) -> None:
    network, (features, labels) = load(model), read(datasets)
    for _ in range(EPOCHS):
        network.partial_fit(features, labels)
    onnx.save(export(network), out)
