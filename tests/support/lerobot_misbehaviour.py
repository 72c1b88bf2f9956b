"""Run a saved ACT through simgate with changes that a block cannot serve, or that raise. It runs in .venv-lerobot.

Usage: lerobot_misbehaviour.py PRETRAINED_MODEL RESULT. The result says, for each change, what became of it.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from lerobot.policies.act.modeling_act import ACTPolicy

from simgate.policies.base import PolicySpec, SomeFailed
from simgate.policies.kinds import load_policy

FEATURES = {"observation.state": ["position"], "observation.image": ["pixels"]}
SPEC = PolicySpec("lerobot", sys.argv[1], "", {"position": 2}, 2, images={"pixels": (32, 32, 3)}, features=FEATURES)
PREDICT = ACTPolicy.predict_action_chunk


def samples(policy, batch):
    chunks = PREDICT(policy, batch)
    return chunks + torch.multinomial(torch.ones(len(chunks), 1000), 1)[:, None] / 1000


def counts_its_calls(policy, batch):
    policy.calls = getattr(policy, "calls", 0) + 1
    return PREDICT(policy, batch) * policy.calls


def mixes_rows(policy, batch):
    chunks = PREDICT(policy, batch)
    return chunks + chunks.mean(dim=0)


def raises_far_away(policy, batch):
    if batch["observation.state"].max() > 1000:
        raise ValueError("It is too far away.")
    return PREDICT(policy, batch)


def first_actions(policy, positions):
    """Return the last episode's first action, and the rows that failed. Its seed is 7 whatever its slot."""
    slots = np.arange(len(positions))
    for slot in slots.tolist():
        policy.reset(slot, 7 + len(slots) - 1 - slot)
    observations = {"position": np.array(positions), "pixels": np.zeros((len(slots), 32, 32, 3), np.uint8)}
    try:
        return policy.act(slots, observations)[-1].tolist(), []
    except SomeFailed as failure:
        return failure.actions[-1].tolist(), list(failure.errors)


results = {}
for change in (samples, counts_its_calls, mixes_rows, raises_far_away):
    with patch.object(ACTPolicy, "predict_action_chunk", change):
        loaded = load_policy(SPEC)
        alone, _ = first_actions(loaded, [[100.0, 200.0]])
        with_others, failed_rows = first_actions(loaded, [[50.0, 50.0], [1e9, 0.0], [100.0, 200.0]])
    results[change.__name__] = {"is_same": alone == with_others, "failed_rows": failed_rows}
Path(sys.argv[2]).write_text(json.dumps(results))
