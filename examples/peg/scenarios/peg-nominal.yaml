id: peg-nominal
task: peg-insertion
description: The hole is where the camera says.
mirrors: nominal
