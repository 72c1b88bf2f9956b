"""The physical faults on any Isaac Lab scene, through its assets' own methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from simgate.errors import InputError, suggest
from simgate.faults.base import Draw, Setup, Structure
from simgate.faults.catalogue import apply_physical

from .solver import as_view, geoms_of, shape_values, solver


@dataclass(frozen=True)
class _Object:
    asset: Any
    body: int
    whole: bool
    """Whether that is the asset's only body."""


class SceneFaults:
    """Each starts from the values that the task's own reset left. It offers only what it can really apply."""

    def __init__(self, env: Any, binding: Mapping[str, Any], structure: Structure) -> None:
        self._env, assets = env, env.scene.articulations | env.scene.rigid_objects
        if binding["robot"] not in env.scene.articulations:
            hint = suggest(binding["robot"], env.scene.articulations)
            raise InputError(f"robot: the scene has no articulation '{binding['robot']}'. {hint}")
        self._robot, self._objects = (
            assets[binding["robot"]],
            {name: _find(assets, path) for name, path in binding["objects"].items()},
        )
        self.targets, self.nominal = dict[str, list[str]](), dict[tuple[str, str, str], tuple[float, float]]()
        self._groups: dict[str, list[int]] = {}
        self._surfaces: dict[str, torch.Tensor] = {}
        if not hasattr(self._robot, "set_masses_index"):  # Isaac Lab 2.
            self._objects = {}
        else:
            self._offer([target for name, target in structure if name == "friction"])
        self._defaults = self._before = self._values()

    def _offer(self, slippery: Sequence[str]) -> None:
        robot = self._robot
        for name, actuator in robot.actuators.items():
            joints = [robot.joint_names.index(joint) for joint in actuator.joint_names]
            # The solver limits and scales only what its own servos do, and not an effort that the task computes.
            if (
                getattr(actuator, "is_implicit_model", False)
                and (robot.data.joint_stiffness.torch[0, joints] > 0).all()
            ):
                self._groups[name] = joints
        for name, one in self._objects.items():
            self.nominal["payload", name, "mass_kg"] = (float(one.asset.data.body_mass.torch[0, one.body]),) * 2
            if (
                one.whole
                and solver(self._env)
                and (geoms := geoms_of(self._env, one.asset.cfg.prim_path.rpartition("/")[2]))
            ):
                self._surfaces[name] = shape_values(self._env, one.asset, "shape_material_mu")
                self.nominal["friction", name, "coefficient"] = (float(self._surfaces[name].min()),) * 2
                if name in slippery:  # A contact takes the larger friction of its pair, unless one side has priority.
                    priorities = as_view(solver(self._env).mjw_model.geom_priority)
                    priorities[geoms] = priorities.max() + 1
        rated = [
            name
            for name, joints in self._groups.items()
            if (robot.data.joint_effort_limits.torch[0, joints] < 1e6).all()
        ]
        targets = {
            **dict.fromkeys(("payload", "added_mass", "push"), tuple(self._objects)),
            **dict.fromkeys(("actuator_saturation", "thermal_fade"), rated),
            "weak_gain": list(self._groups),
            "friction": list(self._surfaces),
        }
        self.targets = {fault: list(names) for fault, names in targets.items() if names}

    def _values(self) -> dict[tuple[str, str], torch.Tensor]:
        """By quantity and target, (envs, ...)."""
        values = {("friction", name): surfaces.clone() for name, surfaces in self._surfaces.items()}
        for name, one in self._objects.items():
            values["mass", name] = one.asset.data.body_mass.torch[:, [one.body]].clone()
            values["inertia", name] = one.asset.data.body_inertia.torch[:, [one.body]].clone()
        for name, joints in self._groups.items():
            values["stiffness", name] = self._robot.data.joint_stiffness.torch[:, joints].clone()
            values["effort", name] = self._robot.data.joint_effort_limits.torch[:, joints].clone()
        return values

    def restore(self) -> None:
        """Before a reset, so that no episode builds on the last one's faults."""
        self._before = self._defaults
        self.write(list(range(self._env.num_envs)), [Draw(0)] * self._env.num_envs)

    def start(self, slots: list[int], draws: Sequence[Draw]) -> None:
        self._before = self._values()
        self.write(slots, draws)

    def write(self, slots: list[int], draws: Sequence[Draw]) -> None:
        env, ids = self._env, torch.tensor(slots, dtype=torch.int32, device=self._env.device)
        before = {key: values[slots] for key, values in self._before.items()}
        setups = []
        for row, draw in enumerate(draws):
            masses_kg = {name: float(before["mass", name][row]) for name in self._objects}
            setups.append(apply_physical(Setup(dict.fromkeys(self._groups, 1.0), mass_kg=masses_kg), draw))

        def each(values: Sequence[float]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=env.device)[:, None]

        for name, one in self._objects.items():
            place = {"env_ids": ids, "body_ids": torch.tensor([one.body], dtype=torch.int32, device=env.device)}
            masses = each([setup.mass_kg[name] for setup in setups])
            one.asset.set_masses_index(masses=masses, **place)
            one.asset.set_inertias_index(
                inertias=before["inertia", name] * (masses / before["mass", name])[..., None], **place
            )
            pushed = any(
                fault.name == "push" and fault.target == name
                for draw in draws
                for fault in (*draw.faults, *draw.waiting)
            )
            if pushed:
                forces = torch.as_tensor(
                    np.array([[setup.push_n.get(name, np.zeros(3))] for setup in setups], np.float32), device=env.device
                )
                one.asset.permanent_wrench_composer.set_forces_and_torques_index(forces=forces, is_global=True, **place)
        for name, joints in self._groups.items():
            place = {"env_ids": ids, "joint_ids": torch.tensor(joints, dtype=torch.int32, device=env.device)}
            gains, efforts = (
                each([getattr(setup, key).get(name, 1.0) for setup in setups]) for key in ("gain_share", "effort_share")
            )
            self._robot.write_joint_stiffness_to_sim_index(stiffness=before["stiffness", name] * gains, **place)
            self._robot.write_joint_effort_limit_to_sim_index(limits=before["effort", name] * efforts, **place)
        for name, surfaces in self._surfaces.items():
            from newton import ModelFlags

            drawn = each([setup.friction.get(name, np.nan) for setup in setups])
            surfaces[slots] = torch.where(drawn.isnan(), before["friction", name], drawn)
            env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)


def _find(assets: Mapping[str, Any], path: str) -> _Object:
    """ASSET, for its root, or ASSET/BODY."""
    name, _, body = path.partition("/")
    if name not in assets:
        raise InputError(f"objects: the scene has no asset '{name}'. {suggest(name, assets)}")
    bodies = assets[name].body_names
    if body and body not in bodies:
        raise InputError(f"objects: {name} has no body '{body}'. {suggest(body, bodies)}")
    return _Object(assets[name], bodies.index(body) if body else 0, len(bodies) == 1)
