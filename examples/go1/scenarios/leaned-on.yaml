id: leaned-on
task: go1-walk
description: Somebody leans on it for a second.
faults:
  push: {target: trunk, force_n: {uniform: [10, 20]}, onset_s: {uniform: [1, 8]}, duration_s: 1.0}
