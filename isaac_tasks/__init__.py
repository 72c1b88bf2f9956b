"""All that imports Isaac Lab. Importing this package registers the built-in tasks with Gymnasium."""

import gymnasium

_TASKS = {
    "ur3-pick-place": ("Simgate-UR3-PickPlace-v0", "pick_place"),
    "peg-insertion": ("Simgate-PegInsertion-v0", "peg_insertion"),
    "aisle-crossing": ("Simgate-AisleCrossing-v0", "aisle_crossing"),
}
GYM_IDS = {name: gym_id for name, (gym_id, _) in _TASKS.items()}

for _gym_id, _config in _TASKS.values():
    gymnasium.register(
        id=_gym_id,
        entry_point="isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={
            "env_cfg_entry_point": f"{__name__}.training:{_config}",
            "rsl_rl_cfg_entry_point": f"{__name__}.agents:RunnerCfg",
        },
    )
