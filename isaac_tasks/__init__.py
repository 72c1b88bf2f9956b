"""All the code that imports Isaac Lab. Importing this package registers the training tasks with Gymnasium.

`engine` is where evaluation starts, and `training` and `scenarios` are where a learner starts.

- `batched` builds and runs the scene of a batched task.
- `registered` runs a task that a team has registered with Isaac Lab. `configuration` prepares it, and `seeding` has its
  draws follow the episodes' seeds.
- `physical` writes the physical faults of both.
"""

import gymnasium

RANDOMISED_ID = "Simgate-Randomised-v0"
"""The id of whichever task a randomisation is for."""
_CONFIG_FUNCTIONS = {
    "Simgate-UR3-PickPlace-v0": "pick_place",
    "Simgate-PegInsertion-v0": "peg_insertion",
    "Simgate-AisleCrossing-v0": "aisle_crossing",
}
"""The function in `training` that configures each task, by its Gymnasium id."""

for _gym_id, _function in _CONFIG_FUNCTIONS.items():
    gymnasium.register(
        id=_gym_id,
        entry_point="isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={
            "env_cfg_entry_point": f"{__name__}.training:{_function}",
            "rsl_rl_cfg_entry_point": f"{__name__}.agents:RunnerCfg",
        },
    )

gymnasium.register(
    id=RANDOMISED_ID,
    entry_point=f"{__name__}.training:make_randomised",
    disable_env_checker=True,
    kwargs={
        "env_cfg_entry_point": f"{__name__}.training:as_randomised",
        "rsl_rl_cfg_entry_point": f"{__name__}.training:rsl_rl_config",
    },
)
