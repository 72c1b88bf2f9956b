"""Load simgate's clients of the test policy servers, and ask them for actions."""

import numpy as np

from simgate.policies.base import PolicySpec, SomeFailed
from simgate.policies.kinds import load_policy

FLAT = {"state": "state", "rgb": "rgb", "prompt": "prompt"}
NESTED = {"state": {"arm": "state"}, "video": {"front": "rgb"}, "language": {"task": "prompt"}}


def policy_at(*servers, **keys):
    """Return a client of these replicas with 8 slots reset. `keys` override its settings."""
    kind = servers[0].kind.removesuffix("-npy")
    settings = {
        "addresses": [server.address for server in servers],
        "prompt": "go",
        "run": None,
        "delay_ticks": 0,
        "request": FLAT if kind == "openpi" else NESTED,
        "reply": [] if kind == "openpi" else ["arm", "hand"],
        "keeps_moving": False,
        "rest": [0, 0],
        "kept": [],
        "timeout_s": 20,
        "in_flight": 2,
        "batch": 1,
        "token_env": None,
        "arrays": None,
    }
    policy = load_policy(PolicySpec(kind, "", "", {"state": 2}, 2, server=settings | keys))
    for slot in range(8):
        policy.reset(slot, 0)
    return policy


def asked(policy, *values):
    """Send each value as one episode's state, and return each episode's action or error. One value gives no list."""
    picture = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
    observations = {"state": np.column_stack([values, values]), "rgb": np.tile(picture, (len(values), 1, 1, 1))}
    try:
        answers = policy.act(np.arange(len(values)), observations).tolist()
    except SomeFailed as failed:
        answers = failed.actions.tolist()
        for row, error in failed.errors.items():
            answers[row] = str(error)
    return answers if len(values) > 1 else answers[0]
