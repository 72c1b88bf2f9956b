format: 1
id: nominal
task: ur3-pick-place
description: The cell as it was designed.
mirrors: nominal
