"""A team's Isaac Lab task has cameras on real Isaac Lab: what each policy gets of them, and what faults do."""

import shutil
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from exported_policies import ENTRIES, export_actor, make_actor

from simgate.engines.catalogue import open_env
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, FaultDraw
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.capture import IMAGE_PREFIX, CaptureOptions
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from simgate.tasks.registry import tasks_of
from simgate.workspace.settings import GateSettings
from tests.support.episodes import play, record, scenario, steady
from tests.support.paths import PROJECT
from tests.support.tick_watch import OnDevice, TickWatch
from tests.support.workspaces import make_workspace, write_files

pytestmark = [pytest.mark.isaac, pytest.mark.filterwarnings("ignore")]  # torch's exporters warn about themselves.
FRAME = (24, 32, 3)
TICKS = 8
SECONDS = TICKS * 0.02
BINDING = {
    "kind": "isaaclab",
    "id": "Camera-Balancer-v0",
    "import": "camera_balancer",
    "groups": ["policy", "front", "side", "rgbd", "others"],
    "success": "alive",
    "violation": "fell",
}


def add_task(workspace, binding):
    folder = shutil.copytree(PROJECT / "examples/isaac/tasks/balance", workspace.root / "tasks" / "look")
    shutil.copy(PROJECT / "tests/support/camera_balancer.py", folder)
    write_files(folder, {"task.yaml": binding})


@contextmanager
def opened(workspace):
    sys.modules.pop("balancer", None)
    with closing(open_env(tasks_of(workspace)["look"].source, "isaaclab", 3, ((CAMERA, ""),))) as envs:
        yield envs


def watch(envs, faults=None, detail="all"):
    """Push the cart in two episodes. Return what a Python policy got, what the task made, and the recorded frames."""
    got = []
    made = []

    def push(observations):
        got.append(observations)
        own = envs._observations.read(envs.env.obs_buf)[0]
        made.append({name: values[:2].numpy().copy() for name, values in own.items()})
        return steady(1.0)(observations)

    def by_name(rows, axis=0):
        return {name: np.stack([row[name] for row in rows], axis) for name in rows[0]}

    outcomes = play(
        envs, push, faults, count=2, detail=detail, same_seeds=True, time_limit_s=TICKS * envs.spec.period_s
    )
    recorded = by_name([outcome.trace for outcome in outcomes], axis=1) if detail else {}
    return SimpleNamespace(got=by_name(got), made=by_name(made), recorded=recorded)


def as_stack(frames, count, **options):
    """Return what Isaac Lab's own code makes of bytes, (ticks, episodes, ...), with the channels first."""
    import torch
    from isaaclab.utils.images import CameraFrameStack, normalize_rgb

    stack = CameraFrameStack(frames.shape[1], "cpu", count, channel_first=True)
    return np.stack([stack(torch.tensor(tick), partial(normalize_rgb, **options)).numpy() for tick in frames])


class TestOneScene:
    """These tests share the scene, which is closed before the next class of tests opens another."""

    @pytest.fixture(scope="class")
    def team(self, tmp_path_factory, isaac_scenes):
        isaac_scenes.close()
        workspace = make_workspace(tmp_path_factory.mktemp("cameras") / "workspace")
        add_task(workspace, BINDING)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ISAACSIM_ASSET_ROOT", str(workspace.root))
            with opened(workspace) as envs:
                yield SimpleNamespace(workspace=workspace, envs=envs, plain=watch(envs))

    def test_each_colour_image_is_a_view_of_the_cameras_bytes(self, team):
        spec = tasks_of(team.workspace)["look"].spec
        colours = ["stacked", "fixed_mean", "centred", "raw", "rgba", "halved", "history"]
        assert spec.images == dict.fromkeys(colours, FRAME) | {"rgbd": (24, 32, 4), "depths": (1, 24, 32)}
        assert spec.targets("glare") == (*colours, "features")
        assert tuple(spec.prepared_views["stacked"]) == (9, 24, 32) and "raw" not in spec.prepared_views

        frames = team.plain.made["raw"]
        assert all((before != after).any() for before, after in pairwise(frames[2:]))
        for name in colours:
            assert team.plain.recorded[name].dtype == np.uint8
            assert np.array_equal(team.plain.recorded[name], frames), name

    @pytest.mark.parametrize("detail", ["", "all"])
    def test_until_a_fault_acts_a_policy_gets_what_the_task_made_bit_for_bit(self, team, detail):
        spec = team.envs.spec
        late = {"onset_s": 0.08}
        faults = {
            "glare": [{"target": name, "strength": 0.5} | late for name in spec.targets("glare")],
            "observation_latency": [{"target": name, "seconds": 0.04} | late for name in ("stacked", "rgbd", "depths")],
        }
        plain = watch(team.envs, detail=detail).got
        faulty = watch(team.envs, faults, detail).got
        for name in (*spec.views, "features"):
            assert np.array_equal(plain[name], team.plain.made[name]), name
            assert np.array_equal(faulty[name][:4], plain[name][:4]), name
            assert not np.array_equal(faulty[name][4], plain[name][4]), name
        assert np.array_equal(faulty["stacked"][4, :, :6], plain["stacked"][4, :, :6])

    def test_a_fault_acts_on_the_bytes_before_the_task_prepares_them(self, team):
        dim = [{"target": name, "light_share": 0.25} for name in team.envs.spec.targets("dim_light")]
        run = watch(team.envs, {"dim_light": dim})
        frames = run.recorded["raw"]
        assert np.abs(frames - team.plain.made["raw"] * 0.25 ** (1 / 2.2)).max() <= 0.501

        centred = np.moveaxis(as_stack(frames, 1), 2, 4)
        planes = np.moveaxis(frames, 4, 2) / 255
        quarters = planes.reshape(TICKS, 2, 3, 2, 12, 2, 16).mean(axis=(4, 6))
        expected = {
            "stacked": as_stack(frames, 3),
            "fixed_mean": 2 * as_stack(frames, 1, mean=0.5),
            "centred": centred,
            "history": np.stack([np.concatenate([centred[:1], centred[:-1]]), centred], axis=2),
            "rgba": np.concatenate([frames / 255, team.plain.made["rgba"][..., 3:]], axis=4),
            "halved": planes.reshape(TICKS, 2, 3, 12, 2, 16, 2).mean(axis=(4, 6)),
            "features": 3 * np.tanh(quarters).reshape(TICKS, 2, 12),
        }
        for name, values in expected.items():
            np.testing.assert_allclose(run.got[name], values, atol=5e-6, err_msg=name)

    def test_a_frozen_camera_fills_a_stack_with_one_frame_and_a_late_one_shifts_it(self, team):
        faults = {
            "sensor_frozen": [{"target": name, "onset_s": 0.08} for name in ("stacked", "depths")],
            "observation_latency": [{"target": name, "seconds": 0.04} for name in ("rgbd", "features")],
        }
        got = watch(team.envs, faults, detail="").got
        made = team.plain.made
        np.testing.assert_allclose(got["stacked"][-1], np.tile(made["stacked"][4, :, 6:], (1, 3, 1, 1)), atol=5e-6)
        assert np.array_equal(got["depths"][-1], made["depths"][4][:, [1, 1]])
        assert not np.array_equal(made["depths"][4][:, 0], made["depths"][4][:, 1])
        for name in ("rgbd", "features"):
            assert np.array_equal(got[name][2:], made[name][:-2])

    @pytest.mark.parametrize(
        ("target", "reason"),
        [("rgbd", "concatenate_terms"), ("depths", "It may be depth"), ("mixed", "keeps no state")],
    )
    def test_a_fault_on_colours_is_refused_where_it_cannot_act_first(self, team, target, reason):
        with pytest.raises(ValueError, match=f"glare cannot act on '{target}', since .*{reason}"):
            scenario({"glare": {"target": target, "strength": 1}}, task=team.envs.spec)
        with pytest.raises(InputError, match=f"on this machine, since .*{reason}"):
            team.envs.reset(np.arange(1), [Draw(0, (FaultDraw("glare", target, {"strength": 1.0}),))])

    def test_a_fault_on_features_reaches_only_a_policy_that_takes_them(self, team):
        assert team.envs.spec.reaches("glare", "features", ["features"])
        assert not team.envs.spec.reaches("glare", "features", ["joint_pos", "stacked"])

    def test_a_tick_copies_no_image_to_the_host(self, team):
        faults = {"pixel_noise": {"target": "stacked", "std": 0.1}, "glare": {"target": "features", "strength": 1}}
        faults["observation_latency"] = {"target": "depths", "seconds": 0.04}
        draw = draw_episode(scenario(faults, task=team.envs.spec).fault_specs, 0, SECONDS)
        policy = OnDevice(lambda observations: observations["stacked"].mean(dim=(1, 2, 3))[:, None])
        ticks = TickWatch()
        results = ticks.run(
            team.envs, [policy], [QueuedEpisode(0, 0, draw), QueuedEpisode(1, 0, replace(draw, faults=()))]
        )
        assert [outcome.duration_s for outcome in results.values()] == pytest.approx([SECONDS] * 2)
        assert not +ticks.host_copies

    def test_a_dataset_gets_the_faulty_bytes(self, team):
        limits = GateSettings().violation_limits
        capture = CaptureOptions(limits, ["joint_pos"], [], [], [], [], ["stacked"], None, privileged=False)
        frozen = {"sensor_frozen": {"target": "stacked", "onset_s": 0.08}}
        frames = watch(team.envs, frozen, capture).recorded[IMAGE_PREFIX + "stacked"]
        assert np.array_equal(frames, team.plain.made["raw"][np.minimum(np.arange(TICKS), 4)])

    def test_a_policy_server_gets_the_cameras_bytes(self, team):
        import msgpack
        from websockets.sync.server import serve

        received = []

        def talk(connection):
            connection.send(msgpack.packb({}))
            for message in connection:
                image = msgpack.unpackb(message)["stacked"]
                received.append(np.frombuffer(image[b"data"], image[b"dtype"]).reshape(image[b"shape"]))
                connection.send(msgpack.packb({"actions": [[1.0]]}))

        with serve(talk, "127.0.0.1", 0) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
            keys = {"kind": "openpi", "sha256": "a" * 64, "server": {"address": address}, "observations": ["stacked"]}
            policy = load_policy(self.checkpoint(team, "served", keys).policy_spec(team.workspace))
            play(team.envs, policy, count=1, same_seeds=True, time_limit_s=SECONDS)
        assert received[0].dtype == np.uint8
        assert np.array_equal(received, team.plain.made["raw"][:, 0])

    @pytest.mark.parametrize("kind", ENTRIES)
    def test_what_rsl_rl_exports_acts_on_a_faulty_camera_as_its_model_does(self, team, kind):
        import torch
        from tensordict import TensorDict

        actor = make_actor(5, 1, [16], images={"front": (9, 24, 32), "side": (3, 24, 32)})
        export_actor(actor, team.workspace.checkpoints / kind, kind)
        # An ONNX model's inputs are named after the groups, so the order of its images does not matter.
        images = ["fixed_mean", "stacked"] if kind == "onnx" else ["stacked", "fixed_mean"]
        vectors = ["joint_pos", "joint_vel", "last_action"]
        keys = {"kind": kind, "entry": ENTRIES[kind], "observations": vectors + images}
        checkpoint = self.checkpoint(team, kind, keys)
        checkpoint.check_fits(team.workspace)
        policy = load_policy(checkpoint.policy_spec(team.workspace))

        faults = {"occlusion": {"target": "stacked", "share": 0.4, "onset_s": 0.06}}
        run = record(team.envs, policy, faults, SECONDS, count=2)
        groups = {
            "policy": np.concatenate([run[name] for name in vectors], axis=2),
            "front": as_stack(run["stacked"], 3),
            "side": 2 * as_stack(run["fixed_mean"], 1, mean=0.5),
        }
        inputs = TensorDict({name: torch.tensor(values).float().flatten(0, 1) for name, values in groups.items()})
        expected = actor(inputs.auto_batch_size_(1)).detach().numpy()
        assert run["action"].reshape(-1, 1) == pytest.approx(expected, abs=1e-5)
        assert (run["stacked"][3:] != run["fixed_mean"][3:]).mean() > 0.3

    def test_a_model_of_one_group_is_not_given_another_groups_image(self, team):
        actor = make_actor(0, 1, [16], images={"front": (3, 24, 32)})
        export_actor(actor, team.workspace.checkpoints / "swapped", "onnx")
        keys = {"kind": "onnx", "entry": ENTRIES["onnx"], "observations": ["fixed_mean"]}
        with pytest.raises(InputError, match="takes the image 'stacked', and the manifest lists 'fixed_mean'"):
            self.checkpoint(team, "swapped", keys).check_fits(team.workspace)

    @staticmethod
    def checkpoint(team, name, keys):
        folder = team.workspace.checkpoints / name
        write_files(folder, {"manifest.yaml": {"task": "look"} | keys})
        return read_checkpoint(folder, team.workspace)


def stock_binding(task, robot, presets):
    changes = {
        f"scene.{robot}.spawn.usd_path": "{folder}/balancer.usda",
        "scene.tiled_camera.offset.pos": [0.0, -1.5, 2.2],
        "scene.tiled_camera.offset.rot": [0.0, 0.0, 0.7071, 0.7071],
    }
    keys = {"kind": "isaaclab", "id": task, "robot": robot, "presets": ["newton_renderer", *presets], "set": changes}
    return keys | {"success": "alive", "violation": "terminated", "time_limit_s": 0.2}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("task", "robot", "view"),
    [("Isaac-Cartpole-Camera", "robot", "image"), ("Isaac-Cartpole-Camera-Direct", "cartpole", "policy")],
)
def test_a_stock_camera_task_stacks_the_faulty_frames(workspace, isaac_scenes, task, robot, view):
    isaac_scenes.close()
    add_task(workspace, stock_binding(task, robot, []))
    with opened(workspace) as envs:
        assert (envs.spec.images, envs.spec.prepared_views) == ({view: (96, 96, 3)}, {view: (6, 96, 96)})
        assert view in envs.images.writable_views
        plain = watch(envs)
        faults = {"glare": {"strength": 1.0}, "observation_latency": {"seconds": 0.05}}
        faulty = watch(envs, faults)
        assert np.array_equal(watch(envs, faults, detail="").got[view], faulty.got[view])
    assert np.array_equal(plain.got[view], plain.made[view])
    assert np.array_equal(plain.got[view], as_stack(plain.recorded[view], 2))
    assert (plain.recorded[view][0] != plain.recorded[view][-1]).any()
    assert faulty.recorded[view].mean() > plain.recorded[view].mean()
    np.testing.assert_allclose(faulty.got[view], as_stack(faulty.recorded[view], 2), atol=5e-6)


@pytest.mark.exhaustive
def test_the_commands_roll_out_replay_and_record_a_camera_export(workspace, simgate, tmp_path):
    import av

    add_task(workspace, stock_binding("Isaac-Cartpole-Camera", "robot", []))
    glare = {"id": "glare", "task": "look", "faults": {"glare": {"strength": 1.0}}}
    write_files(workspace.root, {"scenarios/glare.yaml": glare})
    model = export_actor(make_actor(0, 1, [16], images={"policy": (6, 96, 96)}), tmp_path / "export", "onnx")
    assert simgate("checkpoints", "add", model, "--task", "look", "--name", "cnn").status == 0

    rolled_out = simgate("rollout", "--checkpoint", "cnn", "--episodes", 2)
    assert (rolled_out.status, rolled_out["errors"]) == (0, 0)
    assert simgate("replay", "glare:0", "--checkpoint", "cnn", "--again").status == 0
    options = ("--name", "seen", "--checkpoint", "cnn", "--expert", "none", "--episodes", 2, "--edge", 0)
    assert simgate("dataset", "export", *options).status == 0
    video = next((workspace.root / "datasets" / "seen").rglob("observation.images.image/**/*.mp4"))
    with av.open(video) as container:
        frame = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert frame.shape == (96, 96, 3) and frame.std() > 5
