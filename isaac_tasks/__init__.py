"""All the code that imports Isaac Lab. Importing this package registers the training tasks with Gymnasium.

`engine` is where evaluation starts, and `training` is where a learner starts. A batched task's scene is built by
`config` and stepped by `batched_stepper`. A task that a team has registered with Isaac Lab is run by the `registered_*`
modules.
"""

import gymnasium

_CONFIG_FUNCTIONS = {
    "Simgate-UR3-PickPlace-v0": "pick_place",
    "Simgate-PegInsertion-v0": "peg_insertion",
    "Simgate-AisleCrossing-v0": "aisle_crossing",
    "Simgate-Randomised-v0": "as_randomised",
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
