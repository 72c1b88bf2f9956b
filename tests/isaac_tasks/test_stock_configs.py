"""Every task that Isaac Lab registers loads through a binding, with the physics and the interface that it plays with.

The reference is the configuration that Isaac Lab's own play scripts get. Its curriculum is run by Isaac Lab's own
terms, late in training, so that no rule of simgate's decides what the gravity should be.
"""

import json
import re
from types import SimpleNamespace

import pytest

from simgate.errors import InputError
from tests.support.isaac_bindings import SLOTS, load_gated
from tests.support.paths import PROJECT

pytestmark = [pytest.mark.isaac, pytest.mark.filterwarnings("ignore:Task .* is deprecated:FutureWarning")]

STOCK_TASK_COUNT = 142
REFUSALS = {
    "Isaac-Pendulum-MARL-Direct": "several agents",
    "Isaac-Shadow-Handover-Direct": "several agents",
}
EARTH_M_S2 = [0.0, 0.0, -9.81]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Load each stock task through a binding, and as Isaac Lab plays it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path_factory.mktemp("assets")))
        import gymnasium
        from isaaclab_tasks.utils.hydra import resolve_task_config

        tasks = SimpleNamespace(gated={}, play={}, refused={})
        for task_id, spec in list(gymnasium.registry.items()):
            if not str(spec.kwargs.get("env_cfg_entry_point")).startswith("isaaclab_tasks."):
                continue
            try:
                tasks.gated[task_id] = load_gated(task_id)
            except InputError as error:
                tasks.refused[task_id] = str(error)
                continue
            tasks.play[task_id], _ = resolve_task_config(task_id, None, play_mode=True, overrides=[])
            run_curriculum_late(tasks.play[task_id])
    return tasks


def terms(section):
    fields = section if isinstance(section, dict) else getattr(section, "__dict__", {})
    return {name: term for name, term in fields.items() if term is not None}


def run_curriculum_late(config):
    """Have Isaac Lab's own terms change the events, as they do once the difficulty is at its maximum."""
    curriculum = terms(getattr(config, "curriculum", None))
    mastered = SimpleNamespace(func=SimpleNamespace(difficulty_frac=1.0))
    env = SimpleNamespace(
        device="cpu",
        event_manager=SimpleNamespace(cfg=config.events),
        curriculum_manager=SimpleNamespace(cfg=SimpleNamespace(**dict.fromkeys(curriculum, mastered))),
    )
    for term in curriculum.values():
        if term.params.get("address", "").startswith("events."):
            term.func(term, env)(env, None, **term.params)


def gravity_m_s2(config):
    """Return the lowest and the highest gravity with which an episode can start."""
    ends = [list(config.sim.gravity)] * 2
    for event in terms(config.events).values():
        if "gravity_distribution_params" in event.params and event.mode != "interval":
            assert event.params["operation"] == "abs"
            ends = [list(end) for end in event.params["gravity_distribution_params"]]
    return ends


def values_named(config, pattern):
    """Return each value whose path matches, apart from those of interval events, which a gate switches off."""
    interval_events = [name for name, event in terms(config.events).items() if event.mode == "interval"]
    left_out = tuple(f".events.{name}." for name in interval_events)
    values = flatten(config.to_dict())
    return {path: value for path, value in values if re.search(pattern, path) and not path.startswith(left_out)}


def flatten(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flatten(inner, f"{path}.{key}")
    elif value is not None:
        yield path, repr(value)


def test_all_load_but_those_with_several_agents_and_the_manual_says_so(stock):
    assert len(stock.gated) + len(stock.refused) == STOCK_TASK_COUNT
    assert stock.refused.keys() == REFUSALS.keys()
    manual = (PROJECT / "docs" / "own-isaac-lab.md").read_text()
    assert f"{len(stock.gated)} of the {STOCK_TASK_COUNT} " in manual
    for task_id, reason in REFUSALS.items():
        assert reason in stock.refused[task_id]
        assert f"`{task_id}`" in manual


def test_gravity_is_that_of_the_play_mode_at_its_final_difficulty(stock):
    for task_id, gated in stock.gated.items():
        assert gravity_m_s2(gated.config) == gravity_m_s2(stock.play[task_id]), task_id
        assert gravity_m_s2(gated.config) == [EARTH_M_S2] * 2, task_id


@pytest.mark.parametrize(
    ("pattern", "example"),
    [
        (r"(friction|restitution)[^.]*$", ".events.physics_material.params.static_friction_range"),
        ("history_length|history_dim|frame_stack", ".observations.policy.history_length"),
        (r"^\.actions\.|action_scale", ".actions.joint_pos.scale"),
        (r"^\.(sim\.dt|decimation|episode_length_s)$", ".decimation"),
    ],
    ids=["friction", "history", "actions", "timing"],
)
def test_these_values_are_those_of_the_play_mode(stock, pattern, example):
    compared_paths = set()
    for task_id, gated in stock.gated.items():
        expected = values_named(stock.play[task_id], pattern)
        assert values_named(gated.config, pattern) == expected, task_id
        compared_paths.update(expected)
    assert example in compared_paths


def test_each_keeps_our_size_opens_no_viewer_and_has_a_known_difficulty(stock):
    for task_id, gated in stock.gated.items():
        assert gated.config.scene.num_envs == SLOTS, task_id
        assert not gated.config.sim.visualizer_cfgs, task_id
        assert gated.undecided == [], task_id


def test_the_changes_are_few_and_the_same_on_any_machine(stock):
    for task_id, gated in stock.gated.items():
        changes = gated.log.changes()
        assert len(changes) <= 30, task_id
        assert all(change.trained != change.gated for change in changes), task_id
        assert "0x" not in json.dumps([vars(change) for change in changes], allow_nan=False), task_id
