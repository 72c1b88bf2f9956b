"""The shapes that are exported from the stage, put at the recorded poses, are where the physics had them."""

import shutil
import sys
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simgate.engines.footage import draw_poses
from simgate.engines.scenery import BODY_POSES, FIXED_TO_WORLD, Scenery
from simgate.rollout.loop.traces import TraceRetention, pack, unpack
from simgate.system.devices import ALL_SLOTS
from simgate.tasks.registry import tasks_of
from tests.support.episodes import own_envs, play, steady
from tests.support.paths import PROJECT
from tests.support.workspaces import write_files

pytestmark = pytest.mark.isaac

RED = (1.0, 0.0, 0.0)
GREEN = (0.0, 1.0, 0.0)
BLUE = (0.0, 0.0, 1.0)
YELLOW = (1.0, 1.0, 0.0)
TOP_ROW = 2
"""This solver collides with the terrain's convex hull, which is the terrain itself only on the highest tile."""

FLOOR = """#usda 1.0
(defaultPrim = "floor")
def Xform "floor" {
    def Plane "plane" (prepend apiSchemas = ["PhysicsCollisionAPI"]) {
        uniform token purpose = "guide"
    }
    def Mesh "picture" {
        point3f[] points = [(-9, -9, 0), (9, -9, 0), (9, 9, 0), (-9, 9, 0)]
        int[] faceVertexCounts = [4]
        int[] faceVertexIndices = [0, 1, 2, 3]
    }
}
"""

SHELF = """#usda 1.0
(defaultPrim = "shelf")
class Xform "looks" {
    def Mesh "board" {
        point3f[] points = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]
        int[] faceVertexCounts = [4]
        int[] faceVertexIndices = [0, 1, 2, 3]
        color3f[] primvars:displayColor = [(1, 1, 0)]
    }
}
def Xform "shelf" {
    def Xform "visuals" (instanceable = true; references = </looks>) {
        double3 xformOp:translate = (0, 0, 0.1)
        uniform token[] xformOpOrder = ["xformOp:translate"]
    }
    def Cube "collider" (prepend apiSchemas = ["PhysicsCollisionAPI"]) {
        uniform token purpose = "guide"
        float3 xformOp:scale = (0.5, 0.5, 0.1)
        uniform token[] xformOpOrder = ["xformOp:scale"]
    }
}
"""

YARD = """
    import gymnasium
    from balancer import *
    from isaaclab import terrains
    from isaaclab.assets import AssetBaseCfg, RigidObjectCfg, RigidObjectCollectionCfg

    def block(size, colour, **more):
        paint = sim.PreviewSurfaceCfg(diffuse_color=colour)
        return sim.CuboidCfg(size=size, visual_material=paint, collision_props=sim.UsdPhysicsCollisionCfg(), **more)

    def loose(size, colour):
        return block(size, colour, rigid_props=sim.UsdPhysicsRigidBodyCfg(), mass_props=sim.MassCfg(mass=1))

    def rigid(name, spawn, position):
        start = RigidObjectCfg.InitialStateCfg(pos=position)
        return RigidObjectCfg(prim_path="{ENV_REGEX_NS}/" + name, spawn=spawn, init_state=start)

    def to_tile(name):
        params = {"asset_cfg": SceneEntityCfg(name), "pose_range": {}, "velocity_range": {}}
        return EventTermCfg(func=mdp.reset_root_state_uniform, mode="reset", params=params)

    @configclass
    class Yard(Balancer):
        def __post_init__(self):
            super().__post_init__()
            stairs = terrains.MeshPyramidStairsTerrainCfg(
                step_height_range=(0.05, 0.3), step_width=0.5, platform_width=2.0
            )
            tiles = terrains.TerrainGeneratorCfg(
                size=(4, 4), num_rows=3, num_cols=1, curriculum=True, sub_terrains={"stairs": stairs}
            )
            self.scene.terrain = terrains.TerrainImporterCfg(
                prim_path="/World/ground", terrain_type="generator", terrain_generator=tiles, visual_material=None
            )
            self.scene.shelf = AssetBaseCfg(
                prim_path="{ENV_REGEX_NS}/Shelf",
                spawn=sim.UsdFileCfg(usd_path=str(Path(__file__).with_name("shelf.usda"))),
                init_state=AssetBaseCfg.InitialStateCfg(pos=(0, 2, 5)),
            )
            self.scene.floor = AssetBaseCfg(
                prim_path="/World/floor",
                spawn=sim.GroundPlaneCfg(usd_path=str(Path(__file__).with_name("floor.usda")), color=None),
                init_state=AssetBaseCfg.InitialStateCfg(pos=(0, 0, -2)),
            )
            crates = [loose((0.3, 0.3, 0.1), (1.0, 0.0, 0.0)), loose((0.3, 0.3, 0.2), (0.0, 1.0, 0.0))]
            self.scene.crate = rigid("Crate", sim.MultiAssetSpawnerCfg(assets_cfg=crates), (0, 0, 0.15))
            brick = rigid("Brick", loose((0.2, 0.2, 0.1), (0.0, 0.0, 1.0)), (0, 2, 5.2))
            self.scene.bricks = RigidObjectCollectionCfg(rigid_objects={"brick": brick})
            self.scene.stray = AssetBaseCfg(
                prim_path="{ENV_REGEX_NS}/Stray",
                spawn=loose((0.1, 0.1, 0.1), (1.0, 1.0, 1.0)),
                init_state=AssetBaseCfg.InitialStateCfg(pos=(0.4, 2.4, 5.15)),
            )
            # The crate and the robot go to the episode's tile. The brick stays on its slot's shelf.
            self.events = {"start": self.events.start, "robot": to_tile("robot"), "crate": to_tile("crate")}

    gymnasium.register(
        "Yard-v0", "isaaclab.envs:ManagerBasedRLEnv", disable_env_checker=True, kwargs={"env_cfg_entry_point": Yard}
    )
"""


def vertices_in_world(shape, poses):
    if shape.body == FIXED_TO_WORLD:
        return shape.vertices_m
    pose = poses[shape.body]
    return Rotation.from_quat(pose[3:], scalar_first=True).apply(shape.vertices_m) + pose[:3]


def ground_height_m(terrain, point_m):
    """Return the height of the highest level triangle whose bounds have the point."""
    triangles_m = terrain.vertices_m[terrain.faces]
    covers = (triangles_m.min(axis=1) <= point_m)[:, :2] & (triangles_m.max(axis=1) >= point_m)[:, :2]
    return triangles_m[covers.all(axis=1)][..., 2].max()


def test_each_episode_is_drawn_with_its_own_variant_tile_and_fixtures(workspace, isaac_scenes, monkeypatch, opengl):
    isaac_scenes.close()
    monkeypatch.delitem(sys.modules, "balancer", raising=False)
    folder = shutil.copytree(PROJECT / "examples/isaac/tasks/balance", workspace.root / "tasks" / "yard")
    binding = {"kind": "isaaclab", "id": "Yard-v0", "import": "yard", "success": "alive", "violation": "fell"}
    write_files(folder, {"yard.py": YARD, "floor.usda": FLOOR, "shelf.usda": SHELF, "task.yaml": binding})
    episodes = {"count": 8, "same_seeds": True, "time_limit_s": 0.3}

    # The worker that describes the task exports the scenery, from a scene with fewer slots.
    scenery = Scenery.read(tasks_of(workspace)["yard"].scenery_file())
    with closing(own_envs("yard", size=8)) as envs:
        outcomes = play(envs, steady(0.2), detail=TraceRetention({}, sample=1.0), **episodes)
        assert {len(values) for values in envs.read(ALL_SLOTS).body_poses(3).values()} == {3}
    with closing(own_envs("yard", size=8)) as envs:
        untraced = play(envs, steady(0.2), **episodes)
        if envs.env.device == "cpu":  # There a new scene repeats bit for bit, unless reading the poses disturbs it.
            assert [outcome.final_state for outcome in outcomes] == [outcome.final_state for outcome in untraced]
    assert scenery.floor_heights_m == [-2]
    assert scenery.omitted == ["Stray"]
    assert {outcome.scene["variant"] for outcome in outcomes if outcome.scene["terrain_row"] == TOP_ROW} == {0, 1}
    assert len({outcome.scene["terrain_row"] for outcome in outcomes}) > 1

    for outcome in outcomes:
        trace = unpack(pack(outcome.trace))
        poses = trace[BODY_POSES][-1]
        shapes = scenery.of_episode(trace).shapes
        by_colour = {shape.colour: vertices_in_world(shape, poses) for shape in shapes}
        assert len(shapes) == 7  # The robot has three. The others are the terrain, shelf, crate and brick.

        crate_m = by_colour[GREEN if outcome.scene["variant"] else RED]
        start_m = trace[BODY_POSES][0, 3, :3]
        ground_m = ground_height_m(shapes[0], start_m)
        assert start_m[2] == pytest.approx(ground_m + 0.15, abs=1e-4)
        if outcome.scene["terrain_row"] == TOP_ROW:
            assert crate_m[:, 2].min() == pytest.approx(ground_m, abs=0.02)  # Contacts are soft.
        assert by_colour[BLUE].mean(axis=0) - by_colour[YELLOW].mean(axis=0) == pytest.approx([0, 0, 0.05], abs=0.01)

        [rod] = [shape for shape in shapes if shape.body == 2]
        rod_m = vertices_in_world(rod, poses).mean(axis=0) - poses[2, :3]
        lean_rad = trace["true.joint_pos"][-1, 1]
        assert rod_m == pytest.approx([0.5 * np.sin(lean_rad), 0, 0.5 * np.cos(lean_rad)], abs=1e-3)

    [picture] = draw_poses(scenery.of_episode(trace), trace[BODY_POSES].astype(float), 0.02, [15], (160, 120))
    crate_colour = np.array(GREEN if outcome.scene["variant"] else RED, bool)
    assert ((picture > 20) == crate_colour).all(axis=2).sum() > 20
