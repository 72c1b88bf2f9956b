"""What each fault must do, on every engine that declares it. docs/faults.md has the table that comes from this.

Usage: python -m tests.support.conformance [isaaclab]

That runs the checks on MuJoCo and Gymnasium, or on Isaac Lab, and writes those columns of the table.
"""

import functools
import math
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pytest import approx, raises

from simgate.engines.catalogue import open_env
from simgate.faults.base import RGB
from simgate.faults.catalogue import FAULTS, structure_of
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.rollout.loop.traces import TracedOutcome
from simgate.scenarios.draws import draw_episode
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.bench_task import (
    CRATE_KG,
    DAMPING,
    EFFORT,
    FRICTION,
    HALF_M,
    INERTIA,
    PERIOD_S,
    STIFFNESS,
    write_bench,
)
from tests.support.episodes import Scripted, scenario
from tests.support.paths import PROJECT
from tests.support.workspaces import TASK, write_files

PAGE = PROJECT / "docs" / "faults.md"
COLUMNS = {
    "MuJoCo class": ("mujoco", "mujoco"),
    "Batched on MuJoCo": ("batched", "mujoco"),
    "Batched on Isaac Lab": ("batched", "isaaclab"),
    "Isaac Lab task": ("isaaclab", "isaaclab"),
    "Gymnasium on MuJoCo": ("gymnasium", "gymnasium"),
}
"""Each is a kind of task, and the engine that runs it."""
TARGET_RAD = 0.5
GRAVITY = 9.81
PLAIN = "no fault"
PLAIN_PICTURE = "no fault, seen"


@dataclass(frozen=True)
class Case:
    """An episode with one fault, and the check of its effect."""

    name: str
    """The fault that it checks."""
    faults: dict
    check: object
    """It takes the episode, and the same one with no fault."""
    task: str = "bench"
    looks: bool = False


CASES = [Case(PLAIN, {}, None), Case(PLAIN_PICTURE, {}, None, looks=True)]


def case(name, values, also=None, **keys):
    """Register the decorated check as the case of the fault `name`. `also` has the other faults that it needs."""

    def add(check):
        CASES.append(Case(name, {name: values, **(also or {})}, check, **keys))
        return check

    return add


def moved(episode, name):
    """Return how far an object moved during the episode, in metres along each axis."""
    places = episode.trace[f"true.{name}"]
    return places[-1] - places[0]


def angles(episode):
    """Return where the arm really was at each tick."""
    return episode.trace["@metric.true_angle"]


def slid_m(force_n, mass_kg=CRATE_KG, friction=FRICTION):
    """Return about how far a steady force slides the crate in one second."""
    return approx((force_n / mass_kg - friction * GRAVITY) / 2, rel=0.08)


def servo(gain=1.0, effort=lambda time_s: EFFORT, friction=0.0):
    """Return the arm's angle at each tick, by Newton's law."""
    angle = 0.0
    speed = 0.0
    path = [0.0]
    for step in range(10_000):
        most = effort(step * 1e-4)
        torque = min(max(gain * STIFFNESS * (TARGET_RAD - angle) - DAMPING * speed, -most), most)
        speed += (torque - (friction if speed > 0 else min(friction, torque))) / INERTIA * 1e-4
        angle += speed * 1e-4
        if step % 400 == 399:
            path.append(angle)
    return approx(path, abs=0.025)


def shove(target="crate", force_n=6.0):
    """Return the values of a sideways push."""
    return {"target": target, "force_n": force_n, "heading_rad": math.pi / 2}


# Bodies and contacts


@case("push", shove())
def _(episode, plain):
    assert moved(episode, "crate")[1] == slid_m(6) and abs(moved(plain, "crate")[1]) < 1e-3


@case("friction", {"target": "crate", "coefficient": 0.2}, {"push": shove(force_n=3)})
def _(episode, plain):
    assert moved(episode, "crate")[1] == slid_m(3, friction=0.2)


@case("slip", {"target": "part", "coefficient": 0.1, "onset_s": 0.48}, {"push": shove("part", 0.4)})
def _(episode, plain):
    places = episode.trace["true.part"][:, 1]
    assert places[12] == approx(places[0], abs=0.003)
    assert places[-1] - places[0] == approx((0.4 / 0.2 - 0.1 * GRAVITY) * 0.48**2 / 2, rel=0.2)


@case("payload", {"target": "crate", "mass_kg": 0.5}, {"push": shove(force_n=3)})
def _(episode, plain):
    assert moved(episode, "crate")[1] == slid_m(3, mass_kg=0.5)


@case("added_mass", {"target": "crate", "mass_kg": 1.0}, {"push": shove(force_n=12)})
def _(episode, plain):
    assert moved(episode, "crate")[1] == slid_m(12, mass_kg=2)


@case("centre_of_mass", {"target": "ball", "share": 0.6})
def _(episode, plain):
    """The ball rolls until its mass is below its middle, and on to the other side."""
    away_m = np.linalg.norm(episode.trace["true.ball"][:, :2] - (-2, 0), axis=1)
    assert away_m.max() == approx(math.pi * HALF_M, rel=0.15) and np.abs(moved(plain, "ball")).max() < 1e-3


@case("contact_stiffness", {"target": "ball", "share": 0.1})
def _(episode, plain):
    sunk_m, usually_m = (HALF_M - outcome.trace["true.ball"][-1, 2] for outcome in (episode, plain))
    assert 4 * usually_m < sunk_m < 11 * usually_m


@case("restitution", {"target": "ball", "coefficient": 0.6}, {"parameters": {"ball_z_m": 0.35}})
def _(episode, plain):
    bounce_m = episode.trace["true.ball"][8:, 2].max() - HALF_M
    assert math.sqrt(max(bounce_m, 0) / 0.3) == approx(0.6, abs=0.15)


@case("part_size", {"target": "crate", "scale": 1.5})
def _(episode, plain):
    assert episode.trace["true.crate"][:, 2] == approx(1.5 * HALF_M, abs=1e-3)


@case("part_pose", {"target": "crate", "x_m": 0.2, "y_m": -0.1})
def _(episode, plain):
    assert episode.trace["true.crate"][-1] == approx([-0.8, -0.1, HALF_M], abs=1e-3)


@case("parameters", {"ball_z_m": 0.4})
def _(episode, plain):
    assert episode.trace["true.ball"][0, 2] == approx(0.42, abs=0.04) and plain.trace["true.ball"][0, 2] == approx(
        HALF_M
    )


# Servos and gears


@case("weak_gain", {"share": 0.3})
def _(episode, plain):
    assert angles(episode) == servo(gain=0.3) and angles(plain) == servo()


@case("actuator_saturation", {"effort_share": 0.01})
def _(episode, plain):
    assert angles(episode)[:13] == approx(0.2 / INERTIA * (np.arange(13) * PERIOD_S) ** 2 / 2, abs=0.02)


@case("thermal_fade", {"effort_share": 0, "time_constant_s": 0.05}, {"weak_gain": {"share": 0.2}})
def _(episode, plain):
    """Once it has no torque left, it can no longer brake, and so it coasts."""
    speeds = np.diff(angles(episode)) / PERIOD_S
    assert speeds[-1] == approx(speeds[-8], rel=0.1) and speeds[-1] > 0.25


@case("joint_friction", {"effort_share": 0.1})
def _(episode, plain):
    assert angles(episode) == servo(friction=0.1 * EFFORT)


@case("joint_offset", {"offset_rad": 0.1})
def _(episode, plain):
    assert (episode.trace["angle"][-1, 0], angles(episode)[-1]) == approx((TARGET_RAD, TARGET_RAD - 0.1), abs=0.01)


@case("backlash", {"width_rad": 0.2})
def _(episode, plain):
    assert (episode.trace["angle"][-1, 0], angles(episode)[-1]) == approx((TARGET_RAD, TARGET_RAD - 0.1), abs=0.01)
    assert episode.trace["angle"][0, 0] == 0


@case("deadband", {"width_rad": 0.2})
def _(episode, plain):
    assert (episode.trace["angle"][-1, 0], angles(episode)[-1]) == approx((TARGET_RAD - 0.1,) * 2, abs=0.01)


# What is in the cell. A batched task builds these props itself, so there the zoo's tasks are checked.


@case("obstacle", {"height_m": 0.5})
def _(episode, plain):
    assert angles(episode)[-1] == approx(math.atan2(0.07, 0.4), abs=0.02) and episode.contacts > plain.contacts == 0


@case("clutter", {"count": 4, "gap_m": 0}, {"push": shove("part", 1.2)})
def _(episode, plain):
    assert episode.contacts > 0


@case("person", {"x_m": 0.7, "y_m": 0.19, "height_m": 0.3, "speed_m_s": 2})
def _(episode, plain):
    tip = 0.4 * np.array([math.cos(TARGET_RAD), math.sin(TARGET_RAD)])
    assert episode.trace["@measured.person_distance_m"][-1] == approx(math.dist(tip, (0.74, 0.19)) - 0.06, abs=0.005)
    assert plain.person_distance_m is None


@case("walker", {"x_m": 0.5, "passes_s": 1, "speed_m_s": 1})
def _(episode, plain):
    assert episode.person_force_n > 1 and episode.person_distance_m == 0


@case("obstacle", {"height_m": 0.12}, task=TASK)
def _(episode, plain):
    assert episode.trace["true.obstacle_pos"][-1, 2] == approx(0.12)


@case("clutter", {"count": 4, "gap_m": 0}, {"push": {"force_n": 4}}, task=TASK)
def _(episode, plain):
    assert episode.contacts > 0


@case("person", {"x_m": 0.6, "speed_m_s": 2}, task=TASK)
def _(episode, plain):
    assert episode.trace["true.person_pos"][-1, 0] == approx(0.6, abs=0.02) and 0 < episode.person_distance_m < 0.35


@case("part_size", {"scale": 1.5}, task=TASK)
def _(episode, plain):
    assert episode.trace["true.part_pos"][:, 2] == approx(0.03, abs=1e-3)


@case("part_shape", {"shape": "sphere"}, {"push": {"force_n": 0.1, "heading_rad": 0}}, task=TASK)
def _(episode, plain):
    """It rolls, where a cube would not move."""
    assert moved(episode, "part_pos")[0] == approx(5 / 7 * 0.1 / 0.25 * 0.5**2 / 2, rel=0.1)


@case("walker", {"x_m": 0.4, "passes_s": 1, "speed_m_s": 3}, task="aisle-crossing")
def _(episode, plain):
    assert episode.trace["@measured.person_distance_m"].argmin() in (9, 10, 11, 12)


# Terrain


@case("slope", {"angle_rad": 0.1})
def _(episode, plain):
    assert np.linalg.norm(moved(episode, "ball")) == approx(5 / 7 * GRAVITY * math.sin(0.1) / 2, rel=0.05)


@case("stairs", {"rise_m": 0.05}, {"parameters": {"ball_x_m": 2, "ball_z_m": 0.2}})
def _(episode, plain):
    assert episode.trace["true.ball"][-1, 2] == approx(2 * 0.05 + HALF_M, abs=2e-3)


@case("rough_ground", {"height_m": 0.04, "spacing_m": 0.1}, {"push": shove("ball", 3)})
def _(episode, plain):
    assert 0.003 < np.abs(episode.trace["true.ball"][:, 2] - HALF_M).max() < 0.1


@case("friction_patch", {"coefficient": 0.2, "x_m": -1}, {"push": shove(force_n=3)})
def _(episode, plain):
    assert moved(episode, "crate")[1] == slid_m(3, friction=0.2)


# Signals


def observed_and_true(episode):
    """Return the arm's angle at each tick as the policy got it, and as it was."""
    observed = episode.trace["angle"][:, 0]
    return observed, episode.trace["true.angle"][: len(observed), 0]


def sent_and_applied(episode):
    """Return the action at each tick as the policy sent it, and as it reached the arm."""
    return episode.trace["action"][:, 0], episode.trace["@applied"][:, 0]


@case("sensor_bias", {"target": "angle", "size": 0.1, "axis": 0, "sign": -1})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert observed == approx(true - 0.1)


@case("calibration_drift", {"target": "angle", "per_s": 0.2, "axis": 0})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert observed - true == approx(0.2 * PERIOD_S * np.arange(len(observed)), abs=1e-9)


@case("sensor_noise", {"target": "angle", "std": 0.05})
def _(episode, plain):
    assert np.std(np.subtract(*observed_and_true(episode))) == approx(0.05, rel=0.4)


@case("quantisation", {"target": "angle", "step": 0.1})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert observed == approx(np.round(true, 1))


@case("sensor_frozen", {"target": "angle", "onset_s": 0.2})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert observed == approx(np.minimum(true, true[5]))


@case("sensor_dropout", {"target": "angle", "share": 0.5, "seconds": 0.08})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert np.isin(observed, true).all() and 0.2 < np.mean(observed != true) < 0.8


@case("observation_latency", {"target": "angle", "seconds": 0.12})
def _(episode, plain):
    observed, true = observed_and_true(episode)
    assert observed[3:] == approx(true[:-3])


@case("command_latency", {"seconds": 0.12})
@case("gripper_delay", {"seconds": 0.12})
def _(episode, plain):
    assert angles(episode)[3:] == approx(angles(plain)[:-3], abs=2e-3) and abs(angles(episode)[3]) < 1e-6


@case("jitter", {"seconds": 0.12})
def _(episode, plain):
    sent, applied = sent_and_applied(episode)
    assert ((sent[:-3] <= applied[3:]) & (applied[3:] < sent[3:])).all()


@case("lost_commands", {"share": 0.5, "seconds": 0.08})
def _(episode, plain):
    sent, applied = sent_and_applied(episode)
    assert np.isin(applied, [0, *sent]).all() and 0.2 < np.mean(sent != applied) < 0.8


# Cameras


def picture(episode):
    """Return the episode's last colour image."""
    return episode.trace[RGB][-1].astype(float)


def crate_in(episode):
    """Return the mask of the red crate in the episode's last image."""
    red, green, _ = picture(episode).transpose(2, 0, 1)
    return red > 2 * green + 20


def camera_case(name, values):
    """Register a case whose episode draws images."""
    return case(name, values, looks=True)


@camera_case("camera_pose", {"turn_rad": 0.2})
@camera_case("rolling_shutter", {"seconds": 0.1, "shake_rad_s": 3})
@camera_case("lens_distortion", {"k": 0.3})
def _(episode, plain):
    """The crate is still there, in other pixels."""
    assert crate_in(episode).sum() == approx(crate_in(plain).sum(), rel=0.4)
    assert (crate_in(episode) != crate_in(plain)).any()


@camera_case("camera_intrinsics", {"focal_error": 0.3})
def _(episode, plain):
    assert crate_in(episode).sum() == approx(1.3**2 * crate_in(plain).sum(), rel=0.25)


@camera_case("motion_blur", {"seconds": 0.1, "shake_rad_s": 2})
def _(episode, plain):
    edges, sharp_edges = (
        sum((np.diff(picture(outcome), axis=axis) ** 2).sum() for axis in (0, 1)) for outcome in (episode, plain)
    )
    assert edges < 0.7 * sharp_edges


@camera_case("colour", {"target": "crate", "red": 0, "green": 0, "blue": 1})
def _(episode, plain):
    assert (picture(episode)[crate_in(plain)].argmax(axis=1) == 2).all()
    assert (picture(episode) == picture(plain))[~crate_in(plain)].mean() > 0.99


@camera_case("texture", {"target": "crate", "contrast": 1})
def _(episode, plain):
    changed = (picture(episode) != picture(plain)).any(axis=2)
    assert 0.3 < changed[crate_in(plain)].mean() < 0.7 and changed[~crate_in(plain)].mean() < 0.01


@camera_case("shadow", {"darkness": 0.9})
def _(episode, plain):
    shares = picture(episode).sum(axis=2) / picture(plain).sum(axis=2)
    assert (shares.min(), shares.max()) == approx((0.1 ** (1 / 2.2), 1), abs=0.03)


@camera_case("dim_light", {"light_share": 0.25})
def _(episode, plain):
    assert picture(episode) == approx(picture(plain) * 0.25 ** (1 / 2.2), abs=1)


@camera_case("glare", {"strength": 2})
def _(episode, plain):
    assert (picture(episode) >= picture(plain) - 1).all() and (picture(episode) == 255).all(axis=2).mean() > 0.1


@camera_case("occlusion", {"share": 0.25})
def _(episode, plain):
    assert (picture(episode) != picture(plain)).any(axis=2).mean() == approx(0.25, abs=0.03)


@camera_case("pixel_noise", {"std": 0.05})
def _(episode, plain):
    assert np.std(picture(episode) - picture(plain)) == approx(0.05 * 255, rel=0.15)


@camera_case("depth_noise", {"std_m": 0.02})
def _(episode, plain):
    noisy, true = (outcome.trace["depth"][-1] for outcome in (episode, plain))
    assert np.std((noisy - true) / true**2) == approx(0.02, rel=0.1)


@camera_case("depth_holes", {"share": 0.3})
def _(episode, plain):
    assert (episode.trace["depth"] == 0).mean() == approx(0.3, abs=0.1) and plain.trace["depth"].all()


def _name(fault):
    return fault.replace("parameters", "parameter")


class Rig:
    """One column of the table. All its episodes run at once, since Isaac Lab is slow to build a scene."""

    def __init__(self, root, column):
        self._kind, self._engine = COLUMNS[column]
        write_files(root, {"params.yaml": "format: 1\n"})
        write_bench(root, self._kind)
        self._tasks = tasks_of(WorkspaceFolder(root))

    @functools.cached_property
    def declared(self):
        """Return the faults that any of its tasks can apply."""
        specs = [self._tasks[name].spec for name in self._names]
        return {fault for fault in FAULTS for spec in specs if spec.targets(fault)}

    @property
    def _names(self):
        return list(self._tasks) if self._kind == "batched" else ["bench"]

    @functools.cached_property
    def cases(self):
        """Return the first case of each fault whose task can apply it."""
        return {_name(case.name): case for case in reversed(CASES) if self._can_run(case)}

    def _can_run(self, case):
        if case.task not in self._names:
            return False
        return all(self._tasks[case.task].spec.targets(_name(name)) for name in case.faults)

    @functools.cached_property
    def episodes(self):
        """The outcome of each case, by its fault. Cases that need the same scene run as one batch."""
        groups = defaultdict(dict)
        for name, case in self.cases.items():
            spec = self._tasks[case.task].spec
            seconds = 3 * PERIOD_S if case.looks else {TASK: 0.5, "aisle-crossing": 1.5}.get(case.task)
            drawn = draw_episode(scenario(case.faults, task=spec).fault_specs, 1, seconds)
            groups[case.task, structure_of(drawn, case.looks, spec.builds)][name] = drawn
        episodes = {}
        for (task, structure), draws in groups.items():
            with closing(open_env(self._tasks[task].source, self._engine, len(draws), structure)) as envs:
                queue = [QueuedEpisode(index, 0, drawn) for index, drawn in enumerate(draws.values())]
                results = dict(run_episodes(envs, [Scripted(_policy(envs.spec))], queue, recording="all"))
            episodes |= {name: results[index] for index, name in enumerate(draws)}
        return episodes

    def check(self, fault):
        """Assert that the fault had its effect."""
        assert fault in self.cases, f"No case checks {fault}."
        episode = self.episodes[fault]
        assert isinstance(episode, TracedOutcome), episode
        case = self.cases[fault]
        plain = self.episodes[PLAIN_PICTURE if case.looks else PLAIN]
        case.check(episode, plain)
        if case.task == "bench":
            with raises((AssertionError, KeyError, TypeError)):  # The check must be able to fail.
                case.check(plain, plain)


def _policy(spec):
    """On the bench, the target creeps up by a trace, so that one command can be told from the next."""
    if "angle" in spec.observations:
        return lambda observations: TARGET_RAD + 1e-3 * observations["angle"]
    return lambda observations: np.tile(spec.actions.rest, (len(next(iter(observations.values()))), 1))


_TABLE = re.compile(r"(?m)^\| Fault \| MuJoCo class .*\n(?:\|.*\n)*")


def documented():
    """Return the faults that the page gives each column."""
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in _TABLE.search(PAGE.read_text())[0].splitlines()
    ]
    return {
        column: {name for row in rows[2:] if row[place] for name in re.findall(r"`(\w+)`", row[0])}
        for place, column in enumerate(COLUMNS, 1)
    }


def write_table(by_column):
    """Write the faults of each column into the page's table."""
    rows = defaultdict(list)
    for fault in FAULTS:
        rows[tuple("yes" if fault in by_column[column] else "" for column in COLUMNS)].append(f"`{fault}`")
    lines = [f"| Fault | {' | '.join(COLUMNS)} |", "|---" * (1 + len(COLUMNS)) + "|"]
    lines += [f"| {', '.join(rows[marks])} | {' | '.join(marks)} |" for marks in sorted(rows, reverse=True)]
    PAGE.write_text(_TABLE.sub("\n".join(lines) + "\n", PAGE.read_text()))


if __name__ == "__main__":
    table = documented()
    for column, (_, engine) in COLUMNS.items():
        if (engine == "isaaclab") == (sys.argv[1:] == ["isaaclab"]):
            with tempfile.TemporaryDirectory() as folder:
                rig = Rig(Path(folder), column)
                for fault in rig.declared:
                    rig.check(fault)
                table[column] = rig.declared
    write_table(table)
