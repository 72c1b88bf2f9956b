"""A contact with a cable or a cloth belongs to no geom."""

import mujoco

from simgate.engines.mujoco.contacts import contact_side, contacts_between

CABLE_ON_THE_FLOOR = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1"/>
    <flexcomp name="cable" type="grid" dim="1" count="5 1 1" spacing="0.05 0.05 0.05" radius="0.01" pos="0 0 0.005">
      <edge equality="true"/>
    </flexcomp>
    <body pos="0 0 1"><joint/><geom name="arm" size="0.1"/></body>
  </worldbody>
</mujoco>
"""


def test_a_cable_on_the_floor_is_not_taken_for_the_last_geom():
    model = mujoco.MjModel.from_xml_string(CABLE_ON_THE_FLOOR)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    floor = contact_side([True, False])
    assert len(contacts_between(data, floor, contact_side([False, True]))) == 0
    assert len(contacts_between(data, floor, contact_side([False, False], includes_flexes=True))) == data.ncon > 0
