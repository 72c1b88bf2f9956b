"""Synthetic logs of the CartPole team's policy, made with Gymnasium alone."""

from datetime import UTC, datetime, timedelta

import gymnasium
import numpy as np

PERIOD_S = 0.02
MAPPING = {"files": ["*.csv"], "flags": {"fall": "fall"}}
_GAINS = [0.1, 0.5, 8, 2]
_TICKS = 100


def fall_log(robot, delay_ticks=0, bias=(0, 0, 0, 0), seed=0):
    """Return the rows of an episode that ends in a fall, under late commands or a biased sensor."""
    env = gymnasium.make("CartPole-v1")
    state, _ = env.reset(seed=seed)
    on_the_way = [0] * delay_ticks
    rows = []
    for tick in range(_TICKS):
        observed = state + np.array(bias)
        action = int(observed @ _GAINS > 0)
        on_the_way.append(action)
        state, _, has_fallen, _, _ = env.step(on_the_way.pop(0))
        time = datetime(2026, 5, 1, tzinfo=UTC) + timedelta(seconds=tick * PERIOD_S)
        row = {"time": time.isoformat(timespec="milliseconds"), "robot": robot, "episode": 0, "checkpoint": "balance"}
        row |= {f"policy.state.{index}": value for index, value in enumerate(observed)}
        rows.append(row | {"policy.action.0": action, "fall": int(has_fallen)})
        if has_fallen:
            return rows
    raise AssertionError("The pole did not fall.")
