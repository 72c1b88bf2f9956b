"""Fine-tune one of the example's networks on exported datasets. It takes the place of a team's training code."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import polars as pl
from onnx import numpy_helper
from sklearn.neural_network import MLPRegressor
from train import BATCH_SIZE, CENTRE, FEATURES, WEIGHTS, is_within_reach, new_network, to_onnx

from simgate.arrays import Floats

EPOCHS = 30


def finetune(model: Path, datasets: Sequence[Path], out: Path) -> None:
    """Train the ONNX network at `model` further on the datasets, and save the result at `out`."""
    network = load(model)
    features, labels = read_datasets(datasets)
    for _ in range(EPOCHS):
        network.partial_fit(features, labels)
    onnx.save(to_onnx(network), out)


def read_datasets(datasets: Sequence[Path]) -> tuple[Floats, Floats]:
    """Return the features and the weighted labels of the frames in which the part is within reach."""
    files = []
    for dataset in datasets:
        files += sorted(dataset.glob("data/*/*.parquet"))
    frames = pl.concat(pl.read_parquet(file, columns=["observation.state", "action"]) for file in files)
    features = frames["observation.state"].to_numpy() @ FEATURES - CENTRE
    usable = is_within_reach(features)
    return features[usable], frames["action"].to_numpy()[usable] * WEIGHTS


def load(model: Path) -> MLPRegressor:
    """Read an ONNX file back into a network that can be trained. This is the inverse of `to_onnx`."""
    tensors = [numpy_helper.to_array(tensor).astype(np.float64) for tensor in onnx.load(model).graph.initializer]
    matrices = tensors[::2]
    biases = tensors[1::2]

    # Take the feature map out of the first layer, and the loss weights out of the last.
    matrices[0] = np.linalg.lstsq(FEATURES, matrices[0])[0]
    biases[0] = biases[0] + CENTRE @ matrices[0]
    matrices[-1] = matrices[-1] * WEIGHTS
    biases[-1] = biases[-1] * WEIGHTS

    network = new_network([len(bias) for bias in biases[:-1]])
    # scikit-learn allocates a network's arrays in its first step of training.
    network.partial_fit(np.zeros((BATCH_SIZE, len(CENTRE))), np.zeros((BATCH_SIZE, len(WEIGHTS))))
    for parameters, trained in zip([*network.coefs_, *network.intercepts_], [*matrices, *biases], strict=True):
        parameters[:] = trained
    return network
