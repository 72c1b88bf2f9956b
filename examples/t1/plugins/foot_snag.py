"""A custom fault. Scenarios can name it once this file is in the workspace's plugins/ folder."""

from simgate.plugins import MujocoFault, Quantity, register_fault


@register_fault
class FootSnag(MujocoFault):
    """A foot catches on a cable, which holds it back like a spring."""

    name = "foot_snag"
    quantities = {"stiffness_n_m": Quantity("How hard the cable pulls, for each metre", 0, 5000)}  # noqa: RUF012

    def begin(self) -> None:
        self.caught_at = self.data.xpos[self.body, :2].copy()

    def before_step(self) -> None:
        stretch_m = self.data.xpos[self.body, :2] - self.caught_at
        self.data.xfrc_applied[self.body, :2] -= self.values["stiffness_n_m"] * stretch_m
