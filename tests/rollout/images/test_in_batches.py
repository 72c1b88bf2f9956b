"""Image faults on a whole batch, in NumPy and in torch, do what each episode's own fault does to one frame."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from isaac_images import VIEW, NoiseCamera, Onlooker, image_memory, kept_image_bytes, queue_with

from simgate.faults.base import DURATION, ONSET
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.faults.images import ImageFault
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import RunningEpisodes
from simgate.rollout.loop.images import in_batches
from simgate.rollout.loop.images.slot_by_slot import ViewPipeline
from simgate.rollout.loop.in_waves import run_in_waves
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.system.devices import ALL_SLOTS, HOST, to_host
from tests.support.devices import engine_device
from tests.support.tick_watch import TickWatch

TICKS = 6
COLOUR_FAULTS = {
    "dim_light": {"light_share": 0.3},
    "motion_blur": {"seconds": 0.07, "shake_rad_s": 1.0},
    "rolling_shutter": {"seconds": 0.05, "shake_rad_s": 2.0},
    "camera_intrinsics": {"focal_error": 0.2, "centre_px": 2.0},
    "lens_distortion": {"k": 0.2},
    "glare": {"strength": 1.0},
    "occlusion": {"share": 0.3},
    "pixel_noise": {"std": 0.1},
}


class Ghost(ImageFault):
    """A plug-in that blends the frame before into each frame."""

    name = "ghost"
    quantities: ClassVar = {}
    frames = ()

    def watch(self, shot):
        self.frames = (shot.rgb, *self.frames[:1])

    def apply(self, shot):
        assert isinstance(shot.rgb, np.ndarray)
        shot.rgb = (shot.rgb + self.frames[-1][::-1]) / 2


@pytest.fixture(params=["numpy", pytest.param("torch", marks=pytest.mark.isaac)])
def device(request):
    return HOST if request.param == "numpy" else engine_device()


def open_camera(device, size, height=12, width=20):
    env = NoiseCamera(device, size, TICKS, height, width)
    env.spec = replace(env.spec, faults=Catalogue(lambda: {"ghost": Ghost}))
    return env


def watch(env, queue, recording=""):
    """Return what the policy got as (ticks, episodes, ...), and the outcomes."""
    seen = []
    policy = Onlooker(lambda images: seen.append(to_host(images).copy()))
    outcomes = dict(run_episodes(env, [policy], queue, recording=recording))
    return np.stack(seen), outcomes


def frames_slot_by_slot(env, queue):
    """Return the bytes that the pipeline of the engines on the host makes of the same frames."""
    _, plain = watch(env, queue_with([{}]), "all")
    slots = np.arange(len(queue))
    draws = [episode.draw for episode in queue]
    schedule = FaultSchedule(env.spec, len(queue))
    pipeline = ViewPipeline(env, schedule)
    schedule.reset(slots, draws)
    pipeline.reset(slots, draws)
    return np.stack([
        pipeline.sense(slots, np.full(len(slots), tick), {}, {VIEW: np.stack([frame] * len(slots))})[VIEW]
        for tick, frame in enumerate(plain[0].trace[VIEW])
    ])  # fmt: skip


def test_every_built_in_fault_on_colours_is_tried_here():
    assert {name for name, fault in FAULTS.items() if issubclass(fault, ImageFault) and fault.flat} == {*COLOUR_FAULTS}


@pytest.mark.parametrize("shape", [(12, 20), (15, 10)])
def test_a_batch_gets_the_bytes_that_each_frame_gets_alone(device, shape, monkeypatch):
    monkeypatch.setattr(in_batches, "_CPU_GROUP_PIXELS", 2 * max(shape) ** 2)
    faults = COLOUR_FAULTS | {"ghost": {}}
    if device is not HOST:
        del faults["pixel_noise"]  # A device draws other numbers.
    episodes = [{}, faults, {name: values | {ONSET: 0.04} for name, values in faults.items()}]
    for name, values in faults.items():
        milder = {key: value / 2 for key, value in values.items()}
        episodes += [{name: values}, {name: milder | {ONSET: 0.04, DURATION: 0.04}}, {name: milder}]
    queue = queue_with(episodes)
    env = open_camera(device, len(queue), *shape)

    expected = frames_slot_by_slot(env, queue)
    prepared, outcomes = watch(env, queue, "all")
    recorded = np.stack([outcomes[episode.id].trace[VIEW] for episode in queue], axis=1)
    differences = np.abs(recorded.astype(int) - expected)
    assert differences.max() <= (0 if device is HOST else 1) and differences.mean() < 0.01
    assert (recorded[3, 1:] != recorded[3, :1]).any(axis=(1, 2, 3)).all()
    np.testing.assert_allclose(prepared, np.moveaxis(recorded, 4, 2) / 255, atol=1e-6)

    # With no recording, the faulty rows are written into the task's own array.
    assert np.array_equal(watch(env, queue)[0], prepared)


def test_pixel_noise_is_white_and_follows_the_episode_in_any_slot(device):
    late = {"pixel_noise": {"std": 0.02, ONSET: 0.04}}
    queue = queue_with([{}, {"pixel_noise": {"std": 0.02}}, late, late])
    env = open_camera(device, 4, 40, 40)
    seen, _ = watch(env, queue)
    is_unclipped = (np.abs(seen[2:, 0] - 0.5) < 0.4).all(axis=0)
    noise = (seen[2:, 1:] - seen[2:, :1])[:, :, is_unclipped].reshape(-1, is_unclipped.sum())
    assert noise.std(axis=1) == pytest.approx(0.02, rel=0.06)
    assert np.abs(np.corrcoef(noise) - np.eye(len(noise))).max() < 0.08
    assert (np.abs(noise) > 0.04).mean() == pytest.approx(0.0455, abs=0.008)
    assert np.array_equal(watch(env, queue[3:])[0][:, 0], seen[:, 3])


def test_a_frame_is_spoiled_first_and_delayed_afterwards(device):
    dim = {"dim_light": {"light_share": 0.3, DURATION: 0.04}}
    seen, _ = watch(open_camera(device, 2), queue_with([dim, dim | {"observation_latency": {"seconds": 0.04}}]))
    np.testing.assert_allclose(seen[:, 1], seen[[0, 0, 0, 1, 2, 3], 0], atol=1e-6)
    assert seen[1, 0].mean() < 0.7 * seen[2, 0].mean()


def test_an_episode_that_ends_early_lets_go_of_its_frames_and_the_next_wave_starts_clean(device):
    env = open_camera(device, 2)
    frozen, *plain = queue_with([{"sensor_frozen": {ONSET: 0.0}}, {}, {}, {}])
    queue = [replace(frozen, draw=replace(frozen.draw, time_limit_s=0.06)), *plain]
    seen = []
    kept = []
    episodes = RunningEpisodes(env, [Onlooker(lambda images: seen.append(to_host(images)))], CellRules(), "", None)
    list(run_in_waves(env, episodes, queue, lambda _: None, lambda: kept.append(kept_image_bytes(episodes, env))))
    assert [count > 0 for count in kept] == [True] * 3 + [False] * 9
    assert all(np.array_equal(*images) for images in seen[TICKS:])


def test_a_trace_keeps_only_the_frames_of_slots_that_have_an_episode(device):
    env = open_camera(device, 32)
    episodes = RunningEpisodes(env, [Onlooker()], CellRules(), "all", None)
    [(_, outcome)] = run_in_waves(env, episodes, queue_with([{}]), lambda _: None, lambda: None)
    frames = outcome.trace[VIEW]
    assert kept_image_bytes(episodes, env) == frames.nbytes == TICKS * 12 * 20 * 3
    assert (frames[1:] - frames[:-1] == 1).all()


@pytest.mark.isaac
def test_image_memory_stays_flat_in_torch():
    kept = image_memory(size=8, faulty_count=2, ticks=160, side_px=8)
    assert kept["first_tick"] == kept["last_tick"] == kept["most"] == 2 * 10 * kept["frame"]


@pytest.mark.isaac
@pytest.mark.parametrize(
    ("faults", "in_ticks"),
    [
        ({}, set()),
        ({"dim_light": {"light_share": 0.5, ONSET: 9.0}}, set()),
        (COLOUR_FAULTS | {"observation_latency": {"seconds": 0.04}}, set()),
        ({"ghost": {}}, {"devices.py"}),
    ],
    ids=["no fault", "before the onset", "every built-in fault", "a plug-in"],
)
def test_only_a_plug_in_makes_a_tick_loop_over_slots_or_copy_to_the_host(faults, in_ticks):
    size = 400
    ticks = TickWatch()
    ticks.run(open_camera(engine_device(), size, 4, 4), [Onlooker()], queue_with([faults] * size))
    assert ticks.ticks == TICKS
    assert {place.partition(":")[0] for place in +ticks.host_copies} == in_ticks
    assert bool(ticks.loops(size)) == bool(in_ticks)


def test_one_faulty_slot_does_not_make_a_copy_of_the_batchs_images(device):
    env = open_camera(device, 3)
    is_own = []
    policy = Onlooker(lambda images: is_own.append(images is env.read(ALL_SLOTS).observations[VIEW]))
    list(run_episodes(env, [policy], queue_with([{}, {"glare": {"strength": 1.0}}, {}])))
    assert is_own == [True] * TICKS


def test_an_array_that_the_task_may_read_again_is_not_written_into(device):
    env = open_camera(device, 2)
    env.writable_views = ()
    own = []
    sensed = []

    def look(images):
        own.append(to_host(env.read(ALL_SLOTS).observations[VIEW]))
        sensed.append(to_host(images))

    list(run_episodes(env, [Onlooker(look)], queue_with([{}, {"dim_light": {"light_share": 0.0}}])))
    assert all(np.array_equal(*images) for images in own)
    assert np.array_equal(np.array(sensed)[:, 0], np.array(own)[:, 0]) and not np.array(sensed)[:, 1].any()
