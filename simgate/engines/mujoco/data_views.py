"""The arrays of an MjData that are read at every tick."""

import mujoco


class DataViews:
    """Views that follow the simulation. They are made once, since making a view takes longer than copying it."""

    def __init__(self, data: mujoco.MjData) -> None:
        self.qpos = data.qpos
        self.qvel = data.qvel
        self.mocap_pos = data.mocap_pos
        self.warnings = data.warning.number
        self.actuator_force = data.actuator_force
        self.xfrc_applied = data.xfrc_applied
        self.cfrc_ext = data.cfrc_ext
        self.cfrc_int = data.cfrc_int
        self.cacc = data.cacc
