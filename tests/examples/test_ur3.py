"""The UR3 example fine-tunes the network of its checkpoint."""

import numpy as np
import onnxruntime
import pytest

from tests.support.paths import EXAMPLE


def test_fine_tuning_starts_from_the_very_network_that_was_held(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    import finetune

    model, seen = EXAMPLE / "checkpoints/fast/policy.onnx", np.random.default_rng(0).normal(0, 0.1, (8, 15))
    [actions] = onnxruntime.InferenceSession(model).run(None, {"obs": seen.astype(np.float32)})
    found = finetune.load(model).predict(seen @ finetune.FEATURES - finetune.CENTRE) / finetune.WEIGHTS
    assert found == pytest.approx(actions, abs=1e-3)
