# The settings of this workspace. docs/settings.md in the simgate project explains each key.
format: 1

candidate: robust   # The checkpoint to gate. `simgate run --candidate` overrides it.
baseline: current   # What it must not be worse than. Left empty: the one with MLflow's alias `production`.

paths:
  scenarios: examples/ur3/scenarios
  checkpoints: examples/ur3/checkpoints
  inbox: examples/ur3/inbox   # Or s3://BUCKET/PREFIX.

rollout:
  engine: mujoco    # Or isaaclab.
  workers:          # Left empty: one a core on MuJoCo, one on Isaac Lab.
  batch:            # Environments in a worker. Left empty: the engine's default.
  retries: 1        # Further tries for an episode that ends in an error.

suite:
  episodes: 600              # In a scenario with thresholds, for the candidate and again for the baseline.
  watch_episodes: 200        # In a scenario without thresholds.
  correlation_episodes: 100  # In a mirrored scenario, for every checkpoint.
  success_at_least: 0.80     # The thresholds of a scenario that states none.
  violations_at_most: 0.05

correlation:                 # The simulator's level is `gate` when all four hold.
  least_checkpoints: 5
  pearson_lower_at_least: 0.5
  spearman_at_least: 0.7
  mmrv_at_most: 0.10

gate:
  confidence: 0.95
  force_limit_n: 250               # A higher peak force is a violation, as is a drop or an unwanted contact.
  regression_margin: 0.10          # How much worse than the baseline it may be in one scenario,
  overall_regression_margin: 0.05  # and over all of them.
  trials:
    per_stratum: 20                # Real trials, judged once. Fix the count before you run them.
    per_stratum_without_sim: 60    # While the simulator's level is below `gate`.
    success_at_least: 0.80         # Over all strata.
    stratum_success_at_least: 0.50
    max_age_days: 90

mlflow:
  tracking_uri:     # Left empty: MLFLOW_TRACKING_URI, or else SQLite in .simgate/.
  experiment: simgate
