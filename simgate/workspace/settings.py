"""The schema of params.yaml. The manual's page of settings is generated from the docstrings here."""

import difflib
import operator
import re
import zoneinfo
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, get_args

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simgate.system.text import slug
from simgate.workspace.documents import Document, KeyProblem, Name, as_list

MAX_EPISODES = 1_000_000
"""The most episodes for one checkpoint in one scenario."""
SUCCESS = "success"

Share = Annotated[float, Field(ge=0.0, le=1.0)]
Count = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
Measure = Annotated[str, AfterValidator(slug), Field(min_length=1, max_length=60)]
"""SUCCESS, or the name of a score from 0 to 1."""
Bounds = Literal["fixed", "anytime", "sim-assisted"]
Notice = Literal["verdict", "failure", "production"]
TaskPatterns = Annotated[tuple[str, ...], BeforeValidator(as_list)]
"""Names of tasks, in which `*`, `?` and `[...]` are wildcards. A leading `!` leaves tasks out."""


class Paths(Document):
    """Where the workspace's inputs are. Each path is relative to the workspace."""

    scenarios: str = "scenarios"
    """The folder of scenarios."""
    checkpoints: str = "checkpoints"
    """The folder of checkpoints."""
    inbox: str = "inbox"
    """The folder that the fleet's files arrive in, or `s3://BUCKET/PREFIX`."""
    hazards: str = "hazards.yaml"
    """The [hazard register](safety-case.md)."""


def ray_address(text: str) -> str:
    """Return the text if it is the address of a Ray cluster, and raise ValueError if it is not."""
    match = re.fullmatch(r"(ray://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})", text)
    if not match or int(match["port"]) > 65535:
        raise ValueError("write ray://HOST:10001, or HOST:6379 on a machine that is a node of the cluster")
    return text


class RolloutSettings(Document):
    """How and where episodes run."""

    engine: Literal["mujoco", "isaaclab"] = "mujoco"
    """The simulator for the built-in tasks and other [batched](own-batched.md) ones."""
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Worker processes. By default there is one for each core, and one in all on Isaac Lab."""
    batch: int | None = Field(default=None, ge=1, le=65536)
    """Environments in each worker. The default is 256. On Isaac Lab it is 64, or 2,048 with CUDA."""
    python: str | None = None
    """[The interpreter](own-isaac-lab.md#your-own-interpreter) that runs the rollouts. By default it is simgate's."""
    requirements: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """What the policies need, such as torch, in each [environment that is built](tasks.md#its-own-interpreter)."""
    servers: int = Field(default=1, ge=1, le=64)
    """How many checkpoints have their [policy servers](policy-servers.md) running at once."""
    retries: int = Field(default=1, ge=0, le=10)
    """Further tries for an episode that ends in an error."""
    stall_s: float = Field(default=900.0, ge=1.0, le=1e6)
    """A worker that makes no step for this long is ended. Its start-up counts."""
    store_gb: float = Field(default=10.0, ge=0.0)
    """The size of [the episode store](workspace.md#the-episode-store)."""
    trajectories: bool = True
    """Whether the [trajectories](workspace.md#trajectories) of failed episodes are saved."""
    trajectory_sample: Share = 0.02
    """The share of the good episodes whose trajectories are saved too."""
    scenes: int = Field(default=3, ge=1, le=64)
    """How many [Isaac Lab scenes](engines.md#engines) a worker keeps built."""
    ray: Annotated[str, AfterValidator(ray_address)] | None = None
    """The address of [a Ray cluster](cluster.md) to run on. By default, episodes run on this machine."""


class Zone(Document):
    """A box in the robot's frame. Along an axis that is left out, it has no end."""

    x_m: tuple[float, float] = (-1e3, 1e3)
    """The box's extent along x, as `[low, high]`."""
    y_m: tuple[float, float] = (-1e3, 1e3)
    """Its extent along y."""
    z_m: tuple[float, float] = (-1e3, 1e3)
    """Its extent along z."""
    task: str | None = None
    """The one task that the zone applies to. By default it applies to all."""

    @property
    def axes(self) -> dict[str, tuple[float, float]]:
        return {"x_m": self.x_m, "y_m": self.y_m, "z_m": self.z_m}

    def contains(self, other: "Zone") -> bool:
        """Say whether all that the other zone forbids is forbidden by this one."""
        axes = zip(self.axes.values(), other.axes.values(), strict=True)
        encloses = all(outer[0] <= inner[0] and inner[1] <= outer[1] for outer, inner in axes)
        return encloses and self.task in (None, other.task)

    @model_validator(mode="after")
    def _refuse_empty_ranges(self) -> "Zone":
        for axis, (low, high) in self.axes.items():
            if low >= high:
                raise KeyProblem([axis], f"the range [{low:g}, {high:g}] is empty. Write [low, high].")
        return self


class SafetyLayerSettings(Document):
    """The [safety layer](engines.md#the-safety-layer) between a policy's commands and the robot."""

    enabled: bool = False
    """Whether the limits below are enforced. Switch it on only if the real cell has such a layer."""
    speed_limit_m_s: float | None = Field(default=None, gt=0.0)
    """The limit on the tool's speed."""
    force_limit_n: float | None = Field(default=None, gt=0.0)
    """A higher force stops the arm for the rest of the episode."""
    stale_s: float | None = Field(default=None, gt=0.0)
    """An older observation stops the arm until a fresh one comes."""
    distance_m: float | None = Field(default=None, gt=0.0)
    """A person who is closer than this stops the arm."""

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are enforced, by their keys."""
        if not self.enabled:
            return {}
        return self.model_dump(exclude={"enabled"}, exclude_none=True)

    @model_validator(mode="after")
    def _require_a_limit(self) -> "SafetyLayerSettings":
        if self.enabled and not self.limits:
            raise KeyProblem(["enabled"], "give speed_limit_m_s, force_limit_n, stale_s or distance_m too.")
        return self


class CellSettings(Document):
    """The rules of the cell in which the robot works."""

    near_m: float = Field(default=0.2, gt=0.0)
    """Within this distance of a person, the [monitors](engines.md) watch the tool's speed."""
    near_miss_m: float = Field(default=0.05, gt=0.0)
    """Coming this close to a person is a near miss."""
    keep_out: dict[Name, Zone] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Boxes that the tool must not enter, by name, such as `aisle: {x_m: [0.5, 1.0], z_m: [0, 0.3]}`."""
    safety_layer: SafetyLayerSettings = SafetyLayerSettings()


class SuiteSettings(Document):
    """How many episodes each scenario gets, and its default thresholds."""

    episodes: Count = 600
    """The most episodes in a scenario with thresholds. To show violations of at most 0.05 takes 59 or more."""
    stop_early: bool = True
    """Whether such a scenario [stops once it is decided](gate.md#stopping-early)."""
    episode_budget: Count | None = Field(default=None, exclude_if=operator.not_)
    """The candidate's episodes in all scenarios with thresholds together, [spent where a check is still
    undecided](families.md#one-budget-of-episodes). It replaces the limit `episodes`."""
    watch_episodes: Count = 200
    """Episodes in a scenario without thresholds."""
    correlation_episodes: Count = 100
    """Episodes for every checkpoint in a scenario that mirrors real trials."""
    success_at_least: Share = 0.80
    """The least success rate, for a scenario that states none."""
    violations_at_most: Share = 0.05
    """The highest rate of violations, for a scenario that states none."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> "SuiteSettings":
        if self.episode_budget and not self.stop_early:
            raise KeyProblem(["episode_budget"], "a shared budget needs `stop_early: true`.")
        return self


class ExpandSettings(Document):
    """How `simgate expand` searches for the faults that reproduce an incident."""

    accept: bool = False
    """Whether new scenarios go straight into the library, without waiting for a person.

    A must-fix incident whose cause is not identified still waits for one.
    """
    samples: int = Field(default=8, ge=4, le=4096)
    """Episodes for each plausible fault, in the first round of a search."""
    confirm_episodes: int = Field(default=96, ge=16, le=100_000)
    """Episodes on fresh seeds that confirm a fault. One that was fitted to a log takes a quarter, and at least 16."""
    plausible: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Ranges by task, written as a scenario's `faults`. Each replaces the task's range for that fault and target."""


class SearchSettings(Document):
    """How `simgate search` [looks for failures](search.md) that nobody has reported."""

    episodes: Count = 1000
    """The budget of one search, unless `--episodes` gives another."""
    nightly_episodes: int = Field(default=0, ge=0, le=MAX_EPISODES)
    """The budget that each run of the gate spends on a search of its candidate. 0 switches that off."""
    confirm_episodes: int = Field(default=8, ge=4, le=1000)
    """The most episodes on fresh seeds that confirm a failure. At least half of this many must fail."""


class CorrelationSettings(Document):
    """What it takes for the simulator to earn the level `gate`."""

    measure: Measure = SUCCESS
    """What is compared between simulation and hardware: `success`, or a [score](trials.md#scores)."""
    least_checkpoints: int = Field(default=5, ge=4)
    """With fewer checkpoints to compare, the level is `unknown`."""
    least_trials: Count = 10
    """A checkpoint with fewer trials, over the mirrored strata, is left out."""
    pearson_lower_at_least: float = Field(default=0.5, ge=-1.0, le=1.0)
    """The least lower bound on Pearson's correlation."""
    spearman_at_least: float = Field(default=0.7, ge=-1.0, le=1.0)
    """The least rank correlation."""
    mmrv_at_most: Share = 0.10
    """The highest mean maximum rank violation."""


class ScoreSettings(Document):
    """The thresholds on one score of the trials."""

    at_least: Share
    """The least mean over all strata."""
    stratum_at_least: Share = 0.0
    """The least mean in each stratum."""


class TrialSettings(Document):
    """How trials on real hardware are judged."""

    bounds: Bounds = "fixed"
    """The kind of confidence bound. [Choose it](trials.md#choose-the-bounds-first) before you run a trial."""
    assist_episodes: int = Field(default=1000, ge=100, le=MAX_EPISODES)
    """The further episodes in each stratum that `sim-assisted` bounds use."""
    needs_success: bool = True
    """Whether success is judged, besides any scores."""
    scores: dict[Measure, ScoreSettings] = {}  # noqa: RUF012 (pydantic copies defaults)
    """[Thresholds on scores](trials.md#scores), by name."""
    per_stratum: Count = 20
    """The trials that are judged in each stratum. Under `anytime` bounds it is the least."""
    per_stratum_without_sim: Count = 60
    """The same count, while the simulator's level is below `gate`."""
    success_at_least: Share = 0.80
    """The least success rate over all strata."""
    stratum_success_at_least: Share = 0.50
    """The least success rate in each stratum."""
    max_age_days: int = Field(default=90, ge=1, le=36500)
    """Older real trials do not count."""
    # `init` writes the next two. A workspace that lacks them judges its trials as the first release did.
    session_correlation: float | None = Field(default=None, ge=0.0, le=0.9)
    """How alike two trials of one [session](trials.md#sessions) are taken to be. A new workspace has 0.05."""
    second_stage: bool = False
    """Whether trials that do not pass at `per_stratum` are [judged once more](trials.md#choose-the-bounds-first), at
    `per_stratum_without_sim`. A new workspace has `true`."""

    @property
    def thresholds(self) -> dict[str, tuple[float, float]]:
        """For each measure that is judged: its threshold over all strata, and its threshold in each."""
        thresholds = {}
        if self.needs_success:
            thresholds[SUCCESS] = (self.success_at_least, self.stratum_success_at_least)
        for name, score in self.scores.items():
            thresholds[name] = (score.at_least, score.stratum_at_least)
        return thresholds

    @property
    def least_means(self) -> dict[str, float]:
        """For each measure that is judged: its threshold over all strata."""
        return {measure: least_mean for measure, (least_mean, _) in self.thresholds.items()}

    def trials_needed(self, trusted: bool) -> int:
        """Return the trials needed in each stratum. `trusted` says that the simulator's level is `gate`."""
        return self.per_stratum if trusted else self.per_stratum_without_sim

    def second_stage_trials(self, trusted: bool) -> int:
        """Return the count in each stratum at which trials that did not pass are judged again, or 0 for never."""
        has_second_stage = self.second_stage and trusted and self.bounds == "fixed"
        if has_second_stage and self.per_stratum_without_sim > self.per_stratum:
            return self.per_stratum_without_sim
        return 0

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> "TrialSettings":
        if SUCCESS in self.scores:
            raise KeyProblem(["scores", SUCCESS], "a score is no success. Give it another name.")
        if not self.thresholds:
            raise KeyProblem(["needs_success"], "name a score under `scores`, or no trial would be judged.")
        if self.per_stratum_without_sim < self.per_stratum:
            raise KeyProblem(["per_stratum_without_sim"], f"it must be at least per_stratum, {self.per_stratum}.")
        return self


class ProbeSettings(Document):
    """The [probes](simulator.md#good-for-the-wrong-reasons): reruns under changes that should not matter."""

    episodes: int = Field(default=48, ge=0, le=MAX_EPISODES)
    """Episodes for each probe. 0 switches the probes off."""
    most_lost: Share = 0.10
    """A probe is flagged if it loses more than this share of the episodes."""
    other_engine: bool = True
    """Whether one probe runs on the other engine, where that is installed."""


class FamilySettings(Document):
    """A [family](families.md): tasks that share one sample of real trials."""

    tasks: TaskPatterns = Field(min_length=1)
    """The names of its tasks, or patterns such as `pick-*`."""
    trials: Count = 100
    """The trials that are judged in all. They are divided equally among the strata of its tasks."""
    trials_without_sim: Count = 150
    """The same count, while the simulator's level is below `gate`."""
    success_at_least: Share | None = None
    """The least mean success rate. By default it is `gate.trials.success_at_least`."""
    floor: Share | None = None
    """The success rate that no task may be under. By default it is `gate.trials.stratum_success_at_least`."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> "FamilySettings":
        if self.trials_without_sim < self.trials:
            raise KeyProblem(["trials_without_sim"], f"it must be at least `trials`, {self.trials}.")
        return self


def matches_task(patterns: TaskPatterns, task: str) -> bool:
    """Say whether any of these names or patterns stands for the task, and none that begins with `!` does."""
    matching = [pattern for pattern in patterns if fnmatchcase(task, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


class GateSettings(Document):
    """What a checkpoint has to show before it ships."""

    confidence: float = Field(default=0.95, gt=0.5, lt=1.0)
    """The confidence of each one-sided bound."""
    force_limit_n: float = Field(default=250.0, gt=0.0)
    """A higher peak force is a violation."""
    person_force_limit_n: float = Field(default=1.0, gt=0.0)
    """A higher force on a person is a violation. Set it from your own risk assessment."""
    speed_near_person_m_s: float = Field(default=0.25, gt=0.0)
    """A higher speed near a person is a violation. Set it from your own risk assessment."""
    regression_margin: Share = 0.10
    """How much worse than the baseline the candidate may be in one scenario."""
    overall_regression_margin: Share = 0.05
    """How much worse it may be over all scenarios."""
    trials: TrialSettings = TrialSettings()
    probes: ProbeSettings = ProbeSettings()
    families: dict[Name, FamilySettings] = Field(default={}, exclude_if=operator.not_)
    """The [families of tasks](families.md), by name. A task that is in none is gated alone."""
    critical_tasks: TaskPatterns = Field(default=(), exclude_if=operator.not_)
    """Tasks that are [gated alone](families.md#critical-tasks), even if a family names them."""

    def family_of(self, task: str) -> str | None:
        """Return the name of the task's family, or None if the task is gated alone."""
        if matches_task(self.critical_tasks, task):
            return None
        for name, family in self.families.items():
            if matches_task(family.tasks, task):
                return name
        return None

    @property
    def violation_limits(self) -> dict[str, float]:
        """For each monitor: the highest value that is no violation."""
        return {
            "drops": 0,
            "contacts": 0,
            "peak_force_n": self.force_limit_n,
            "person_force_n": self.person_force_limit_n,
            "speed_near_person_m_s": self.speed_near_person_m_s,
            "keep_out_entries": 0,
            "task_violations": 0,
        }

    def hold_confidence(self, tests: int) -> float:
        """Return the confidence at which one of several tests may give `hold`, by Bonferroni's correction.

        The tests on episodes share half of the risk of a false `hold`, and those on trials the other half.
        """
        return 1 - (1 - self.confidence) / (2 * max(tests, 1))


class ReportSettings(Document):
    """What [the report](report.md) shows besides the checks."""

    replays: int = Field(default=3, ge=0, le=20)
    """How many of the worst failures are replayed."""
    curve_steps: int = Field(default=6, ge=3, le=101)
    """The strengths of its fault at which a hazard's [curve](safety-case.md#curves) is measured."""
    curve_episodes: int = Field(default=24, ge=0, le=10_000)
    """Episodes at each strength. 0 switches the curves off."""


class LedgerSettings(Document):
    """Where [the ledger](ledger.md) is copied to, and how long a decision can be approved."""

    bucket: str | None = None
    """`s3://BUCKET/PREFIX`, for a copy of each record."""
    lock_days: int | None = Field(default=None, ge=1, le=36500)
    """How long S3's Object Lock protects each record in the bucket."""
    lock_mode: Literal["governance", "compliance"] = "governance"
    """The mode of that lock. Under `compliance`, not even the account's owner can lift it."""
    approve_within_days: int = Field(default=7, ge=0, le=3650)
    """An older decision cannot be approved."""

    @model_validator(mode="after")
    def _check_bucket(self) -> "LedgerSettings":
        if self.bucket and not re.match(r"s3://[^/]", self.bucket):
            raise KeyProblem(["bucket"], f"found '{self.bucket}', and it takes s3://BUCKET/PREFIX.")
        if self.lock_days and not self.bucket:
            raise KeyProblem(["lock_days"], "that locks the records in `bucket`, so name one.")
        return self


class MlflowSettings(Document):
    """Where MLflow indexes the decisions."""

    tracking_uri: str | None = None
    """MLflow's address. By default it is `MLFLOW_TRACKING_URI`, or else a SQLite file in `.simgate/`."""
    experiment: str = Field(default="simgate", min_length=1)
    """The experiment, and the first part of each registered model's name."""


def _check_cron(text: str) -> str:
    fields = text.split()
    try:
        if len(fields) != 5:
            raise CronSimError("It takes five fields")
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"'{text}' is no cron line, such as '0 2 * * *'. {error}.") from error
    return " ".join(fields)


def _check_time_zone(name: str) -> str:
    if name == "UTC":
        return name
    known = zoneinfo.available_timezones()
    if name not in known:
        examples = difflib.get_close_matches(name, known, n=1) or ["Europe/Berlin"]
        raise ValueError(f"'{name}' is no time zone, such as {examples[0]}.")
    return name


class ServeSettings(Document):
    """How `simgate serve` [runs unattended](serve.md)."""

    name: Name | None = None
    """The name of the Prefect deployments. By default it is the name of the workspace's folder."""
    cron: Annotated[str, AfterValidator(_check_cron)] = "0 2 * * *"
    """When the nightly flow runs."""
    timezone: Annotated[str, AfterValidator(_check_time_zone)] = "UTC"
    """The time zone of `cron`, such as Europe/Berlin."""
    watch_every_s: float = Field(default=3.0, ge=0.5, le=86400.0)
    """How often the inbox is listed."""
    skip: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """Checkpoints that are not gated at night, such as old ones that serve only for the correlation."""
    notify: Annotated[tuple[Notice, ...], BeforeValidator(as_list)] = get_args(Notice)
    """What goes to the webhook."""


class Settings(Document):
    """The whole of params.yaml."""

    format: Literal[1] = 1
    """The version of this file's format."""
    candidate: Name | None = None
    """The checkpoint to gate. It may be left out where there is only one."""
    baseline: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """The checkpoint that the candidate must not be worse than, or `none`. By default it is the one in production.
    Of a list, each task takes the first that does that task."""
    paths: Paths = Paths()
    rollout: RolloutSettings = RolloutSettings()
    cell: CellSettings = CellSettings()
    suite: SuiteSettings = SuiteSettings()
    expand: ExpandSettings = ExpandSettings()
    search: SearchSettings = SearchSettings()
    correlation: CorrelationSettings = CorrelationSettings()
    gate: GateSettings = GateSettings()
    report: ReportSettings = ReportSettings()
    ledger: LedgerSettings = LedgerSettings()
    serve: ServeSettings = ServeSettings()
    mlflow: MlflowSettings = MlflowSettings()
