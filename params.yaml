# The settings of this workspace. docs/settings.md in the simgate project explains each key.
format: 1

candidate: robust   # The checkpoint to gate. `simgate run --candidate` overrides it.
baseline: current   # What it must not be worse than. Left empty: the one that is approved for production.

paths:
  scenarios: examples/ur3/scenarios
  checkpoints: examples/ur3/checkpoints
  hazards: examples/ur3/hazards.yaml
  inbox: examples/ur3/inbox   # Or s3://BUCKET/PREFIX.

rollout:
  engine: mujoco    # Or isaaclab. For the built-in tasks: one of your own runs on what its file says.
  workers:          # Left empty: one a core on MuJoCo, one on Isaac Lab.
  batch:            # Environments in a worker. Left empty: the engine's default.
  python:           # The interpreter for rollouts, such as your own Isaac Lab's. Left empty: simgate's.
  requirements: []  # What the policies need, such as torch, in an environment that is built for a task.
  servers: 1        # Checkpoints whose servers simgate keeps running at once.
  retries: 1        # Further tries for an episode that ends in an error.
  stall_s: 900      # A worker that makes no step for this long is ended.
  store_gb: 10      # The episode store. Past this, the checkpoints that ran longest ago leave it.
  trajectories: true        # Keep those of the failures,
  trajectory_sample: 0.02   # and of this share of the others.
  scenes: 3         # Isaac Lab scenes that a worker keeps built, each in a process of its own.
  ray:              # A Ray cluster to run on, as ray://HOST:10001. Left empty: this machine.

cell:
  near_m: 0.2                # Within this of a person, the tool's speed is watched.
  near_miss_m: 0.05
  keep_out:                  # Zones that the tool must not enter, as NAME: {x_m: [0.5, 1.0], z_m: [0, 0.3]}.
  safety_layer:              # Switch it on only if the real cell has the like.
    enabled: false
    speed_limit_m_s: 0.25
    force_limit_n: 100       # A higher force stops the arm for the rest of the episode.
    stale_s: 0.2             # An older observation stops it until a fresh one comes,
    distance_m: 0.15         # and so does a person who is closer than this.

suite:
  episodes: 600              # The most in a scenario with thresholds, for the candidate and again for the baseline.
  stop_early: true           # It stops once it is decided.
  watch_episodes: 200        # In a scenario without thresholds.
  correlation_episodes: 100  # In a mirrored scenario, for every checkpoint.
  success_at_least: 0.80     # The thresholds of a scenario that states none.
  violations_at_most: 0.05

expand:
  accept: false              # true: a new scenario goes straight into the library.
  samples: 8                 # Episodes for each plausible fault, in a search's first round.
  confirm_episodes: 96       # On fresh seeds. A cause that a log identifies takes a quarter.
  plausible:                 # By task: your own ranges, as a scenario's `faults`.

search:                      # Looks for failures that nobody has reported, among those plausible faults.
  episodes: 1000             # The budget of `simgate search`,
  nightly_episodes: 0        # and of a search in each `simgate run`. 0 switches that off.
  confirm_episodes: 8        # On fresh seeds, for each failure.

correlation:                 # The simulator's level is `gate` when all of these are met.
  measure: success           # What is compared. Or a score, such as progress.
  least_checkpoints: 5
  least_trials: 10           # For a checkpoint to count among them.
  pearson_lower_at_least: 0.5
  spearman_at_least: 0.7
  mmrv_at_most: 0.10

gate:
  confidence: 0.95
  force_limit_n: 250               # A higher peak force is a violation, as is a drop or an unwanted contact.
  person_force_limit_n: 1          # So is a higher force on a person,
  speed_near_person_m_s: 0.25      # a higher speed near one, and an entry into a keep-out zone.
  regression_margin: 0.10          # How much worse than the baseline it may be in one scenario,
  overall_regression_margin: 0.05  # and over all of them.
  trials:
    bounds: fixed                  # Judged once. Or `anytime`, or `sim-assisted`. Choose before you run a trial.
    per_stratum: 20                # Real trials: the count that is judged, or under `anytime` the least.
    per_stratum_without_sim: 60    # While the simulator's level is below `gate`.
    second_stage: true             # Where the first count does not pass, judge once more at that second one.
    session_correlation: 0.05      # How alike two trials of one robot on one day are taken to be.
    success_at_least: 0.80         # Over all strata.
    stratum_success_at_least: 0.50
    max_age_days: 90
    scores:                        # From 0 to 1, as iou: {at_least: 0.7, stratum_at_least: 0.5}.
  probes:                          # Reruns with changes that should not matter.
    episodes: 48                   # For each change. 0 switches them off.
    other_engine: true             # Where it is installed.

report:
  replays: 3                 # The worst failures that it shows.
  curve_steps: 6             # A hazard's curve: the strengths of its fault,
  curve_episodes: 24         # and the episodes at each. 0 switches the curves off.

ledger:                      # The signing key lies outside the workspace: `simgate audit key` says where.
  bucket:                    # s3://BUCKET/PREFIX, for a copy of each record.
  lock_days:                 # Object Lock on those copies.
  approve_within_days: 7     # An older decision cannot be approved.

serve:                       # For `simgate serve`.
  cron: "0 2 * * *"          # When the nightly flow runs,
  timezone: UTC              # and in which time zone, such as Europe/Berlin.
  skip:                      # Checkpoints that it does not gate, such as old ones that are kept for the correlation.
  notify: [verdict, failure, production]   # What goes to the webhook in SIMGATE_WEBHOOK_URL.

mlflow:
  tracking_uri:     # Left empty: MLFLOW_TRACKING_URI, or else SQLite in .simgate/.
  experiment: simgate
