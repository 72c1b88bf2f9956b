"""How long a Gymnasium environment's step is taken to be."""

import gymnasium
import pytest

from simgate.engines.gymnasium.period import find_period_s
from simgate.errors import InputError


def stating(render_fps=None, **attributes):
    return type("Stating", (gymnasium.Env,), {"metadata": {"render_fps": render_fps}, **attributes})()


@pytest.mark.parametrize(
    ("env", "period_s"),
    [
        (stating(dt=0.01, control_hz=10, render_fps=10), 0.1),  # As PushT, whose `dt` is its physics' substep.
        (stating(control_freq=20, render_fps=60), 0.05),
        (stating(dt=0.015, render_fps=67), 0.015),
        (stating(tau=0.02), 0.02),
        (gymnasium.make("Pendulum-v1"), 0.05),  # Its videos play at 30 frames a second.
    ],
)
def test_the_statements_of_an_environment_are_weighed(env, period_s):
    assert find_period_s(env, None, []) == (period_s, [])


@pytest.mark.parametrize(
    ("env", "says"),
    [
        (stating(control_hz=10, control_freq=20), "0.1 s by its control_hz, 0.05 s by its control_freq"),
        (stating(render_fps=50), "does not say how long a step is, so give it. Its render_fps suggests 0.02"),
        (stating(dt=float("nan")), "does not say"),
    ],
)
def test_a_doubt_is_put_to_the_user_who_can_settle_it(env, says):
    with pytest.raises(InputError, match=f"^period_s: .*{says}"):
        find_period_s(env, None, [])
    assert find_period_s(env, 0.25, []) == (0.25, [])


@pytest.mark.parametrize(
    ("env", "measured_s", "period_s", "says"),
    [
        (stating(dt=0.01, render_fps=10), [], 0.01, "0.01 s by its dt, 0.1 s by its render_fps"),
        (stating(control_hz=10, dt=0.2), [], 0.1, "0.2 s by its dt"),
        (stating(dt=0.02), [0.02, 0.04], 0.02, "took from 0.02 to 0.04 s"),
    ],
)
def test_an_environment_with_a_doubtful_dt_still_opens_and_says_so(env, measured_s, period_s, says):
    assumed_s, [note] = find_period_s(env, None, measured_s)
    assert assumed_s == period_s
    assert says in note


def test_the_simulators_clock_counts_before_any_statement():
    env = stating(dt=0.002, control_hz=10)
    assert find_period_s(env, None, [0.02, 0.02]) == (0.02, [])
    assert find_period_s(env, None, [0.0, 0.0]) == (0.1, [])  # It uses MuJoCo only for its kinematics.
    assert find_period_s(env, 0.1, [0.02]) == (0.1, ["its period_s is 0.1, but a step advances MuJoCo by 0.02 s"])
    with pytest.raises(InputError, match=r"from 0\.02 to 0\.06 s"):
        find_period_s(stating(control_hz=10), None, [0.02, 0.06])
