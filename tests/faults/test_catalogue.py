"""No fault that a built-in task offers goes untested on an engine."""

from simgate.faults.catalogue import FAULTS
from simgate.tasks.registry import zoo_specs
from tests.support.paths import PROJECT

RUN_ON_EACH_ENGINE = (
    "test_image_faults.py",
    "test_objects_and_people.py",
    "test_peg_and_aisle.py",
    "test_physical_faults.py",
    "test_pick_and_place.py",
    "test_signal_faults.py",
)


def test_every_fault_is_measured_on_each_engine():
    offered = {name for name in FAULTS for spec in zoo_specs().values() if spec.targets(name)}
    texts = "".join((PROJECT / "tests" / "engines" / name).read_text() for name in RUN_ON_EACH_ENGINE)
    assert [name for name in FAULTS if name in offered and f'"{name}"' not in texts] == []
