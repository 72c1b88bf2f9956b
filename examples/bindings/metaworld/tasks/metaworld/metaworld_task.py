"""Register any one of Meta-World's tasks, with its goal visible and a new start at each reset.

The package's own id, Meta-World/MT1, works in simgate too. But it draws 50 starts as it is made, which is slow, and
then only chooses among those, so a gate would see the same episodes again and again.
"""

from typing import Any

import gymnasium
from metaworld.env_dict import ALL_V3_ENVIRONMENTS


def make(name: str, render_mode: str | None = None) -> Any:
    """Return the environment of a task, such as `reach-v3`."""
    env = ALL_V3_ENVIRONMENTS[name](render_mode=render_mode, camera_name="corner")
    env.seeded_rand_vec = True
    env._freeze_rand_vec = False
    env._set_task_called = True
    env._partially_observable = False
    del env.sawyer_observation_space  # It is cached, and clips the goal to zero.
    env.observation_space = env.sawyer_observation_space
    return env


gymnasium.register("MetaWorldTask-v0", make, max_episode_steps=500)
