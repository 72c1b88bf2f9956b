"""Every fault has its physical effect on every engine that declares it."""

import pytest

from simgate.faults.catalogue import FAULTS
from tests.support.conformance import COLUMNS, Rig, documented


@pytest.fixture(autouse=True)
def no_shared_scene(isaac_scenes):
    """Close the shared scene, because a `Rig` opens its own and Isaac Lab can have only one."""
    isaac_scenes.close()


@pytest.mark.parametrize(
    "column",
    [pytest.param(name, marks=[pytest.mark.isaac] * (engine == "isaaclab")) for name, (_, engine) in COLUMNS.items()],
)
def test_each_declared_fault_has_its_effect_and_is_in_the_table(column, tmp_path, monkeypatch, opengl, subtests):
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(tmp_path))
    rig = Rig(tmp_path, column)
    for fault in sorted(rig.declared):
        with subtests.test(fault):
            rig.check(fault)
    assert documented()[column] == rig.declared, "Run `python -m tests.support.conformance`."


def test_each_fault_is_declared_by_some_engine():
    assert set().union(*documented().values()) == set(FAULTS)
