"""A team's Isaac Lab task gives each environment its instruction."""

import numpy as np
import pytest

from simgate.conformance.bench_parts import TARGET_RAD
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode
from tests.support.episodes import Scripted, scenario
from tests.support.motor_rig import JOINTS, motor_rig

pytestmark = [pytest.mark.isaac, pytest.mark.exhaustive]


@pytest.fixture
def envs(tmp_path, isaac_scenes):
    isaac_scenes.close()
    with motor_rig(tmp_path, "folded", 3, instruction={"signal": "motors.py:orders"}) as opened:
        yield opened


def test_each_environment_gives_its_own_instruction_and_may_change_it(envs):
    told = set()

    def turn_if_asked(observations):
        told.update(observations["instruction"])
        turns = [TARGET_RAD * (text == "turn") for text in observations["instruction"]]
        return np.pad(np.array(turns)[:, None], ((0, 0), (0, len(JOINTS) - 2)))

    rewordings = [{}, {"instruction_wording": {"wordings": "hold still -> turn"}}]
    draws = [draw_episode(scenario(faults, task=envs.spec).fault_specs, 1, 0.4) for faults in rewordings]
    queue = [QueuedEpisode(index, 0, draw, takes_instruction=True) for index, draw in enumerate(draws)]
    outcomes = dict(run_episodes(envs, [Scripted(turn_if_asked)], queue))
    assert outcomes[0].instructions == ((0.0, "hold still"),)
    assert [text for _, text in outcomes[1].instructions[:2]] == ["turn", "come back"]
    assert told == {"hold still", "turn", "come back"}
