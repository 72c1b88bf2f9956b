id: slippery
description: What the robot handles is more slippery, and heavier.
# All but the two reaches, which touch nothing, and the dial, which has no name in its model.
task: ["metaworld-[!dr]*", metaworld-disassemble, metaworld-door-*, metaworld-drawer-*]
faults:
  friction: {target: object, coefficient: {uniform: [0.5, 0.9]}}
  added_mass: {target: object, mass_kg: {uniform: [0.01, 0.05]}}
