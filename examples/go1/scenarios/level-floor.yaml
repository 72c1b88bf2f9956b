id: level-floor
task: go1-walk
description: No fault.
mirrors: nominal
