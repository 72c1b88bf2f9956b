"""All that imports Isaac Lab. Importing this package registers the training tasks with Gymnasium."""

import gymnasium

_CONFIGS = {
    "Simgate-UR3-PickPlace-v0": "pick_place",
    "Simgate-PegInsertion-v0": "peg_insertion",
    "Simgate-AisleCrossing-v0": "aisle_crossing",
    "Simgate-Randomised-v0": "as_randomised",
}

for _gym_id, _config in _CONFIGS.items():
    gymnasium.register(
        id=_gym_id,
        entry_point="isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={
            "env_cfg_entry_point": f"{__name__}.training:{_config}",
            "rsl_rl_cfg_entry_point": f"{__name__}.agents:RunnerCfg",
        },
    )
