kind: isaaclab
description: A Unitree Go2 follows a velocity command over Isaac Lab's stock rough terrain.
id: Isaac-Velocity-Rough-UnitreeGo2
set:
  # The local model, whose bodies lie inside each other, under Geometry.
  scene.robot.spawn.usd_path: "{folder}/go2/go2.usda"
  scene.height_scanner.prim_path: "{ENV_REGEX_NS}/Robot/Geometry/base"
  scene.contact_forces.prim_path: "{ENV_REGEX_NS}/Robot/Geometry/.*"
  # These two are only for the eye, and come from a remote bucket.
  scene.sky_light: null
  scene.terrain.visual_material: null
objects: {torso: robot/base}
success: alive
violation: base_contact
metrics:
  training_return: {signal: return, reduce: last, range: [-50, 50], better: higher}
