<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <visual><quality shadowsize="0" offsamples="0"/><map znear="0.01"/></visual>
  <default>
    <geom friction="0.05" solref="0.01 1"/>
  </default>
  <worldbody>
    <light directional="true" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <camera name="rgb" pos="-0.9 -0.4 0.4" xyaxes="1 0 0 0 1 1" fovy="45"/>
    <geom name="floor" type="plane" size="5 5 0.1" rgba="0.6 0.6 0.6 1"/>
    <body name="robot">
      <geom type="box" size="0.3 0.3 0.05" pos="0 -0.6 0.06" mass="5"/>
      <body name="arm" pos="0 0 0.3">
        <joint name="turn" axis="0 0 1" range="-3 3" armature="0.05"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.4 0 0" mass="1"/>
      </body>
    </body>
    <body name="crate" pos="-1 0 0.05">
      <freejoint/>
      <geom type="box" size="0.05 0.05 0.05" mass="1" friction="0.5" rgba="0.9 0.05 0.05 1"/>
    </body>
    <body name="ball" pos="-2 0 0.05">
      <freejoint/>
      <inertial pos="0 0 -1e-5" mass="1" diaginertia="0.001 0.001 0.001"/>
      <geom type="sphere" size="0.05" mass="1" friction="0.5" rgba="0.1 0.7 0.1 1"/>
    </body>
    <body name="part" pos="0 -0.6 0.13">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.2" friction="0.5"/>
    </body>
  </worldbody>
  <actuator>
    <position name="turn" joint="turn" kp="10" kv="2" forcerange="-20 20"/>
  </actuator>
</mujoco>
