<!-- A five-joint bench arm with a reach of 0.7 m. It holds a load, and a divider stands between its two work areas. -->
<mujoco model="carry arm">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>
  <default>
    <joint armature="0.1" damping="0.5" frictionloss="0.2" axis="0 1 0"/>
    <geom type="capsule" contype="2" conaffinity="1" rgba="0.8 0.8 0.85 1"/>
    <default class="cell">
      <geom type="box" contype="1" conaffinity="2" rgba="0.5 0.45 0.4 1"/>
    </default>
    <default class="wrist">
      <joint armature="0.03" damping="0.2" frictionloss="0.05"/>
    </default>
  </default>
  <worldbody>
    <light pos="0.3 0 2"/>
    <geom name="table" class="cell" type="plane" size="1 1 0.1"/>
    <geom name="divider" class="cell" pos="0.48 0 0.08" size="0.22 0.01 0.08"/>
    <geom name="pedestal" type="cylinder" pos="0 0 0.08" size="0.06 0.08" contype="0" conaffinity="0"/>
    <body name="turret" pos="0 0 0.25">
      <joint name="base" axis="0 0 1" range="-2.5 2.5"/>
      <geom type="cylinder" pos="0 0 -0.03" size="0.05 0.06" mass="1.5"/>
      <body name="upper_arm">
        <joint name="shoulder" range="-2.2 0.6"/>
        <geom fromto="0 0 0 0.35 0 0" size="0.03" mass="1.4"/>
        <body name="forearm" pos="0.35 0 0">
          <joint name="elbow" range="0 2.7"/>
          <geom fromto="0 0 0 0.35 0 0" size="0.025" mass="0.9"/>
          <body name="wrist" pos="0.35 0 0">
            <joint name="wrist_pitch" class="wrist" range="-2 2"/>
            <geom fromto="0 0 0 0 0 -0.05" size="0.025" mass="0.3"/>
            <body name="load" pos="0 0 -0.12">
              <joint name="wrist_roll" class="wrist" axis="0 0 1" range="-3 3"/>
              <geom type="box" size="0.04 0.025 0.03" mass="0.5" rgba="0.9 0.5 0.1 1"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="base" joint="base" kp="200" kv="20" forcerange="-30 30"/>
    <position name="shoulder" joint="shoulder" kp="400" kv="30" forcerange="-40 40"/>
    <position name="elbow" joint="elbow" kp="300" kv="15" forcerange="-20 20"/>
    <position name="wrist_pitch" joint="wrist_pitch" kp="40" kv="2" forcerange="-6 6"/>
    <position name="wrist_roll" joint="wrist_roll" kp="20" kv="1" forcerange="-4 4"/>
  </actuator>
</mujoco>
