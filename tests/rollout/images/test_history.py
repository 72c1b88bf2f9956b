"""A delayed or frozen view shows the frame that its faults ask for, and few frames are kept for that."""

from contextlib import closing
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from isaac_images import PERIOD_S, STALE, VIEW, NoiseCamera, image_memory, kept_image_bytes

from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, FaultDraw, SignalFault
from simgate.faults.catalogue import Catalogue
from simgate.rollout.loop.images.history import FrameHistory, delaying_faults
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.loop.schedule import FaultSchedule
from simgate.rollout.loop.signal_pipeline import SignalPipeline
from simgate.system.devices import HOST
from tests.support.episodes import batched_envs

TICKS = 200
SPEC = NoiseCamera(HOST, 1, TICKS, 1, 1).spec


def show_numbered_frames(draws, spec=SPEC):
    """Pass frames that show their own tick through the faults. Return what was asked for, shown, and kept."""
    slots = np.arange(len(draws))
    schedule = FaultSchedule(spec, len(draws))
    signals = SignalPipeline(spec, len(draws), schedule, HOST)
    schedule.reset(slots, draws)
    signals.reset(slots, draws)
    history = FrameHistory(spec, [delaying_faults(spec, draw, VIEW) for draw in draws], schedule, HOST)
    asked = []
    shown = []
    kept = []
    for tick in range(TICKS):
        ticks = np.full(len(draws), tick)
        _, source_ticks = signals.sense(slots, ticks, {})
        frame, _ = history.exchange(slots, ticks, {VIEW: ticks.astype("u1")[:, None, None]}, signals.passed_ticks)
        asked.append((source_ticks[VIEW] + 1e-9).astype(int))
        shown.append(frame[VIEW].ravel())
        kept.append(kept_image_bytes(history, schedule) // len(draws))
    return np.array(asked), np.array(shown), kept


def random_values(name, rng):
    values = {
        "observation_latency": {"seconds": rng.choice([rng.integers(8), rng.uniform(0, 8)]) * PERIOD_S},
        "sensor_dropout": {"share": rng.uniform(0, 0.9), "seconds": rng.uniform(0.02, 0.4)},
        "sensor_frozen": {},
    }[name]
    if name == "sensor_frozen" or rng.random() < 0.5:
        values["onset_s"] = rng.uniform(0, 2)
    if rng.random() < 0.6:
        values["duration_s"] = rng.uniform(0.02, 1.5)
    return values


@pytest.mark.parametrize("freezes", [0, 1, 2])
@pytest.mark.parametrize("dropouts", [0, 1, 2])
@pytest.mark.parametrize("latencies", [1, 2])
def test_any_mix_of_faults_gets_the_frame_that_it_asks_for(freezes, dropouts, latencies):
    rng = np.random.default_rng([freezes, dropouts, latencies])
    counts = {"sensor_frozen": freezes, "sensor_dropout": dropouts, "observation_latency": latencies}
    uses = [(name, nth) for name, count in counts.items() for nth in range(1, count + 1)]
    draws = [
        Draw(seed, tuple(FaultDraw(name, VIEW, random_values(name, rng), nth=nth) for name, nth in uses))
        for seed in range(60)
    ]
    asked, shown, _ = show_numbered_frames(draws)
    assert (shown == asked).all()
    assert (asked < np.arange(TICKS)[:, None]).mean() > 0.4


@pytest.mark.parametrize(
    ("faults", "most_frames"),
    [
        ({"observation_latency": {"seconds": 0.1}}, 8),
        ({"sensor_frozen": {"onset_s": 0.1}}, 3),
        ({"sensor_dropout": {"share": 1.0, "seconds": 60}}, 3),
        (STALE, 10),
        (STALE | {"observation_latency": {"seconds": 0.05}, "sensor_frozen": {"onset_s": 0.1}}, 12),
    ],
)
def test_the_frames_that_are_kept_do_not_grow_with_the_episode(faults, most_frames):
    draw = Draw(0, tuple(FaultDraw(name, VIEW, values) for name, values in faults.items()))
    asked, shown, kept = show_numbered_frames([draw])
    assert (shown == asked).all()
    assert 0 < kept[20] == kept[-1] <= most_frames


class Rewound(SignalFault):
    """A plug-in that shows the first frame again at tick 100."""

    name = "rewound"
    ages = True
    quantities: ClassVar = {}

    def allocate(self):
        pass

    def reset(self, slot, values, rng):
        pass

    def apply(self, slots, ticks, since, signal):
        return np.where(ticks[:, None] == 100, 0.0, signal)


class Forgetful(Rewound):
    """The same, but it claims to look back a tenth of a second."""

    @classmethod
    def longest_delay_s(cls, values):
        return 0.1


def test_a_plug_in_may_ask_for_any_frame_unless_it_has_said_otherwise():
    draws = [Draw(0, (FaultDraw("rewound", VIEW, {}),))]
    _, shown, _ = show_numbered_frames(draws, replace(SPEC, faults=Catalogue(lambda: {"rewound": Rewound})))
    assert shown[99:102, 0].tolist() == [99, 0, 101]
    with pytest.raises(InputError, match="rewound asked for a frame that is not there"):
        show_numbered_frames(draws, replace(SPEC, faults=Catalogue(lambda: {"rewound": Forgetful})))


def test_image_memory_stays_flat_over_a_wave_and_is_only_the_faulty_slots():
    few, many = (image_memory(HOST, size, faulty_count=2, ticks=160, side_px=8) for size in (2, 64))
    assert few == many
    assert few["first_tick"] == few["last_tick"] == few["most"] == 2 * 10 * few["frame"]
    assert image_memory(HOST, faulty_count=0, ticks=3, side_px=8)["most"] == 0


def test_image_memory_stays_flat_on_mujoco(opengl):
    slots = np.arange(2)
    stale = tuple(FaultDraw(name, "rgb", values) for name, values in STALE.items())
    with closing(batched_envs(2, ((CAMERA, ""),))) as envs:
        monitored = MonitoredEnv(envs, CellRules())
        monitored.start(slots, [Draw(0, stale), Draw(1)])
        kept = []
        for _ in range(20):
            now, _ = monitored.judge(slots)
            monitored.sense(slots, now.observations)
            envs.step(slots, monitored.command(slots, np.zeros((2, 5))))
            kept.append(kept_image_bytes(monitored._images, envs))
    assert 0 < kept[0] == max(kept) <= 10 * 96 * 96 * 3
