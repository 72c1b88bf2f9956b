"""A synthetic fleet in plain MuJoCo, which logs failures with hidden causes for benchmarks/causes.py.

It imports nothing of simgate, and none of the tasks' classes. It shares only the model files and the policies.

| File | Its job |
|---|---|
| `robots.py` | The T1, the Go2 and the arm: their models, controllers and failure checks |
| `hardware.py` | One unit of a robot, with its own tolerances, its servos and its noisy sensors |
| `cause.py` | The hooks by which a hidden cause acts |
| `listed_causes.py`, `unlisted_causes.py` | Causes that are among simgate's faults, and causes that are not |
| `cases.py` | What a case is, and how to add one |
| `development_cases/`, `held_out_cases.py` | The two halves of the cases |
| `episode.py`, `logs.py` | The control loop, and the table that a robot logs |
"""
