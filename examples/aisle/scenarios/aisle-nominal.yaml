id: aisle-nominal
task: aisle-crossing
description: A person comes from either side, at a walk.
mirrors: nominal
