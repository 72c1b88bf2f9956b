"""All that imports Isaac Lab. Importing this package registers the built-in tasks with Gymnasium."""

import gymnasium

GYM_IDS = {"ur3-pick-place": "Simgate-UR3-PickPlace-v0"}

gymnasium.register(
    id=GYM_IDS["ur3-pick-place"],
    entry_point="isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": f"{__name__}.config:pick_place"},
)
