"""A task that declares no causes gets every fault that it offers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from simgate.faults.parameters import Parameter
from simgate.scenarios.fault_specs import parse_faults, write_faults
from simgate.search.candidate_causes import affordable_causes, distinct_causes, plausible_causes
from simgate.search.default_causes import largest_sensor_errors
from simgate.tasks.causes import Causes
from simgate.tasks.registry import tasks_of, zoo_specs
from simgate.workspace.settings import ExpandSettings
from tests.support.workspaces import TASK, write_files

PLUGIN = '''
from simgate.plugins import MujocoFault, Quantity, register_fault

@register_fault
class Magnet(MujocoFault):
    """A magnet pulls or pushes."""

    name = "magnet"
    quantities = {"force_n": Quantity("Its force", -50, 100, harsher="farther")}

    def before_step(self):
        pass
'''


def undeclared(spec, errors=None):
    return plausible_causes(SimpleNamespace(name=spec.name, spec=spec, causes=Causes()), ExpandSettings(), errors)


@pytest.mark.parametrize("name", list(zoo_specs()))
def test_every_fault_with_numbers_is_a_cause_on_every_target_at_valid_values(name):
    spec = zoo_specs()[name]
    causes = undeclared(spec)
    numeric_faults = [fault for fault in spec.faults if spec.faults[fault].quantities or fault == "sensor_frozen"]
    offered = {(fault, target) for fault in numeric_faults for target in spec.targets(fault)}
    assert {cause.spec.key for cause in causes} == offered
    for cause in causes:
        timed = cause.beginning_at_any_time()
        for share in (0.0, 0.999):
            parse_faults(write_faults([timed.at(dict.fromkeys(timed.spec.values, share))]), spec)


def test_a_parameter_is_a_cause_on_each_side_of_its_default():
    spec = replace(zoo_specs()[TASK], parameters={"speed": Parameter(default=0.5, low=0, high=1)})
    causes = [cause for cause in undeclared(spec) if cause.name == "parameter on speed"]
    assert [(cause.spec.values["value"].bounds, cause.higher_is_harsher) for cause in causes] == [
        ((0, 0.5), False),
        ((0.5, 1), True),
    ]


@pytest.mark.slow
def test_a_plugin_joins_even_a_declared_list_with_the_range_of_its_quantity(workspace):
    write_files(workspace.root, {"plugins/magnet.py": PLUGIN})
    causes = plausible_causes(tasks_of(workspace)[TASK], ExpandSettings())
    ranges = [cause.spec.values["force_n"].bounds for cause in causes if cause.name == "magnet on part"]
    assert ranges == [(-50, -1), (2, 100)]


def test_a_sensors_errors_scale_with_what_it_reads():
    swing = np.sin(np.linspace(0, 20, 200))[:, None] * [1, 0, 0]
    errors = largest_sensor_errors({"part_pos": swing, "tool_pos": 1000 * swing, "bin_pos": 0 * swing})
    assert errors == {"part_pos": 2, "tool_pos": 2000}
    sizes = {cause.name: cause.spec.values.get("size") for cause in undeclared(zoo_specs()[TASK], errors)}
    assert sizes["sensor_bias on tool_pos"].bounds == (40, 2000)


def test_a_small_subset_has_distinct_effects_and_as_many_kinds_of_fault_as_it_can():
    spec = zoo_specs()[TASK]
    causes = distinct_causes(undeclared(spec), spec)
    assert "payload on part" in {cause.name for cause in causes} and all(c.name != "added_mass on part" for c in causes)
    assert len({cause.spec.name for cause in affordable_causes(causes, 20)}) == 20
