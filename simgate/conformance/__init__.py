"""Check that an engine gives the right answers on this machine, gives them again, and gives them quickly.

`simgate doctor --engine` runs these checks, and so do the project's tests. Every scene opens in a worker.

- `bench_parts` and `bench` are a small task whose physics can be worked out by hand. Its files are in `bench-files/`,
  here and in `isaac_tasks`.
- `cases/` says what each fault must do to it, in the terms of `expectations`, and `rig` runs those cases.
- `repeats` runs the same seeds twice, and `speed` times the episode loop against Isaac Lab's own.
"""
