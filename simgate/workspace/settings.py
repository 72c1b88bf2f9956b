"""The schema of params.yaml."""

import difflib
import re
import zoneinfo
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simgate.system.text import slug
from simgate.workspace.documents import Document, KeyProblem, Name, as_list

MAX_EPISODES = 1_000_000
"""For one checkpoint in one scenario."""

Share = Annotated[float, Field(ge=0.0, le=1.0)]
Count = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
SUCCESS = "success"
Measure = Annotated[str, AfterValidator(slug), Field(min_length=1, max_length=60)]
"""SUCCESS, or the name of a score from 0 to 1."""
Bounds = Literal["fixed", "anytime", "sim-assisted"]


class Paths(Document):
    scenarios: str = "scenarios"
    checkpoints: str = "checkpoints"
    inbox: str = "inbox"
    hazards: str = "hazards.yaml"


def ray_address(text: str) -> str:
    if not re.fullmatch(r"(ray://)?([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", text) or int(text.rpartition(":")[2]) > 65535:
        raise ValueError("write ray://HOST:10001, or HOST:6379 on a machine that is a node of the cluster")
    return text


class RolloutSettings(Document):
    engine: Literal["mujoco", "isaaclab"] = "mujoco"
    workers: int | None = Field(default=None, ge=1, le=1024)
    batch: int | None = Field(default=None, ge=1, le=65536)
    python: str | None = None
    servers: int = Field(default=1, ge=1, le=64)
    retries: int = Field(default=1, ge=0, le=10)
    stall_s: float = Field(default=900.0, ge=1.0, le=1e6)
    store_gb: float = Field(default=10.0, ge=0.0)
    trajectories: bool = True
    trajectory_sample: Share = 0.02
    scenes: int = Field(default=3, ge=1, le=64)
    ray: Annotated[str, AfterValidator(ray_address)] | None = None


class Zone(Document):
    """A box in the robot's frame. Along an axis that is left out, it has no end."""

    x_m: tuple[float, float] = (-1e3, 1e3)
    y_m: tuple[float, float] = (-1e3, 1e3)
    z_m: tuple[float, float] = (-1e3, 1e3)
    task: str | None = None
    """With none, it is every task's."""

    @property
    def axes(self) -> dict[str, tuple[float, float]]:
        return {"x_m": self.x_m, "y_m": self.y_m, "z_m": self.z_m}

    def contains(self, other: "Zone") -> bool:
        """Say whether all that the other zone forbids is forbidden by this one."""
        axes = zip(self.axes.values(), other.axes.values(), strict=True)
        is_around = all(outer[0] <= inner[0] and inner[1] <= outer[1] for outer, inner in axes)
        return is_around and self.task in (None, other.task)

    @model_validator(mode="after")
    def _has_room(self) -> "Zone":
        for axis, (low, high) in self.axes.items():
            if low >= high:
                raise KeyProblem([axis], f"the range [{low:g}, {high:g}] is empty. Write [low, high].")
        return self


class SafetyLayerSettings(Document):
    enabled: bool = False
    speed_limit_m_s: float | None = Field(default=None, gt=0.0)
    force_limit_n: float | None = Field(default=None, gt=0.0)
    stale_s: float | None = Field(default=None, gt=0.0)
    distance_m: float | None = Field(default=None, gt=0.0)

    @property
    def limits(self) -> dict[str, float]:
        """Those that are enforced."""
        return self.model_dump(exclude={"enabled"}, exclude_none=True) if self.enabled else {}

    @model_validator(mode="after")
    def _limits_something(self) -> "SafetyLayerSettings":
        if self.enabled and not self.limits:
            raise KeyProblem(["enabled"], "give speed_limit_m_s, force_limit_n, stale_s or distance_m too.")
        return self


class CellSettings(Document):
    near_m: float = Field(default=0.2, gt=0.0)
    near_miss_m: float = Field(default=0.05, gt=0.0)
    keep_out: dict[Name, Zone] = {}  # noqa: RUF012 (pydantic copies defaults)
    safety_layer: SafetyLayerSettings = SafetyLayerSettings()


class SuiteSettings(Document):
    episodes: Count = 600
    stop_early: bool = True
    watch_episodes: Count = 200
    correlation_episodes: Count = 100
    success_at_least: Share = 0.80
    violations_at_most: Share = 0.05


class ExpandSettings(Document):
    accept: bool = False
    samples: int = Field(default=8, ge=4, le=4096)
    confirm_episodes: int = Field(default=96, ge=16, le=100_000)
    plausible: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By task."""


class CorrelationSettings(Document):
    measure: Measure = SUCCESS
    least_checkpoints: int = Field(default=5, ge=4)
    least_trials: Count = 10
    pearson_lower_at_least: float = Field(default=0.5, ge=-1.0, le=1.0)
    spearman_at_least: float = Field(default=0.7, ge=-1.0, le=1.0)
    mmrv_at_most: Share = 0.10


class ScoreSettings(Document):
    at_least: Share
    stratum_at_least: Share = 0.0


class TrialSettings(Document):
    bounds: Bounds = "fixed"
    assist_episodes: int = Field(default=1000, ge=100, le=MAX_EPISODES)
    needs_success: bool = True
    scores: dict[Measure, ScoreSettings] = {}  # noqa: RUF012 (pydantic copies defaults)
    per_stratum: Count = 20
    per_stratum_without_sim: Count = 60
    success_at_least: Share = 0.80
    stratum_success_at_least: Share = 0.50
    max_age_days: int = Field(default=90, ge=1, le=36500)
    session_correlation: float | None = Field(default=None, ge=0.0, le=0.9)
    """`init` writes this and the next. A workspace that lacks them judges its trials as the first release did."""
    second_stage: bool = False

    @property
    def thresholds(self) -> dict[str, tuple[float, float]]:
        """By measure: over all strata, and in each."""
        success = {SUCCESS: (self.success_at_least, self.stratum_success_at_least)} if self.needs_success else {}
        return success | {name: (one.at_least, one.stratum_at_least) for name, one in self.scores.items()}

    def needed(self, trusted: bool) -> int:
        """In each stratum. `trusted` says that the simulator's level is `gate`."""
        return self.per_stratum if trusted else self.per_stratum_without_sim

    def second_needed(self, trusted: bool) -> int:
        """Return the count in each stratum at which trials that did not pass are judged again, or 0 for never."""
        has_second_stage = self.second_stage and trusted and self.bounds == "fixed"
        return (
            self.per_stratum_without_sim if has_second_stage and self.per_stratum_without_sim > self.per_stratum else 0
        )

    @model_validator(mode="after")
    def _can_be_met(self) -> "TrialSettings":
        if SUCCESS in self.scores:
            raise KeyProblem(["scores", SUCCESS], "a score is no success. Give it another name.")
        if not self.thresholds:
            raise KeyProblem(["needs_success"], "name a score under `scores`, or no trial would be judged.")
        if self.per_stratum_without_sim < self.per_stratum:
            raise KeyProblem(["per_stratum_without_sim"], f"it must be at least per_stratum, {self.per_stratum}.")
        return self


class ProbeSettings(Document):
    episodes: int = Field(default=48, ge=0, le=MAX_EPISODES)
    most_lost: Share = 0.10
    other_engine: bool = True


class GateSettings(Document):
    confidence: float = Field(default=0.95, gt=0.5, lt=1.0)
    force_limit_n: float = Field(default=250.0, gt=0.0)
    person_force_limit_n: float = Field(default=1.0, gt=0.0)
    speed_near_person_m_s: float = Field(default=0.25, gt=0.0)
    regression_margin: Share = 0.10
    overall_regression_margin: Share = 0.05
    trials: TrialSettings = TrialSettings()
    probes: ProbeSettings = ProbeSettings()

    @property
    def violation_limits(self) -> dict[str, float]:
        """By monitor: the most that is no violation."""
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
        """For one of so many tests. Episodes have half of the risk of a false hold, and trials half."""
        return 1 - (1 - self.confidence) / (2 * max(tests, 1))


class ReportSettings(Document):
    replays: int = Field(default=3, ge=0, le=20)
    curve_steps: int = Field(default=6, ge=3, le=101)
    curve_episodes: int = Field(default=24, ge=0, le=10_000)


class LedgerSettings(Document):
    bucket: str | None = None
    lock_days: int | None = Field(default=None, ge=1, le=36500)
    lock_mode: Literal["governance", "compliance"] = "governance"
    approve_within_days: int = Field(default=7, ge=0, le=3650)

    @model_validator(mode="after")
    def _has_its_bucket(self) -> "LedgerSettings":
        if self.bucket and not re.match(r"s3://[^/]", self.bucket):
            raise KeyProblem(["bucket"], f"found '{self.bucket}', and it takes s3://BUCKET/PREFIX.")
        if self.lock_days and not self.bucket:
            raise KeyProblem(["lock_days"], "that locks the records in `bucket`, so name one.")
        return self


class MlflowSettings(Document):
    tracking_uri: str | None = None
    experiment: str = Field(default="simgate", min_length=1)


def _cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("It takes five fields")
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"'{text}' is no cron line, such as '0 2 * * *'. {error}.") from error
    return " ".join(text.split())


def _time_zone(name: str) -> str:
    if name != "UTC" and name not in (known := zoneinfo.available_timezones()):
        near = difflib.get_close_matches(name, known, n=1) or ["Europe/Berlin"]
        raise ValueError(f"'{name}' is no time zone, such as {near[0]}.")
    return name


Notice = Literal["verdict", "failure", "production"]


class ServeSettings(Document):
    name: Name | None = None
    cron: Annotated[str, AfterValidator(_cron)] = "0 2 * * *"
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    watch_every_s: float = Field(default=3.0, ge=0.5, le=86400.0)
    skip: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """Checkpoints that are kept only to be compared."""
    notify: Annotated[tuple[Notice, ...], BeforeValidator(as_list)] = get_args(Notice)


class Settings(Document):
    format: Literal[1] = 1
    candidate: Name | None = None
    baseline: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = ()
    """For each task, the first that does it."""
    paths: Paths = Paths()
    rollout: RolloutSettings = RolloutSettings()
    cell: CellSettings = CellSettings()
    suite: SuiteSettings = SuiteSettings()
    expand: ExpandSettings = ExpandSettings()
    correlation: CorrelationSettings = CorrelationSettings()
    gate: GateSettings = GateSettings()
    report: ReportSettings = ReportSettings()
    ledger: LedgerSettings = LedgerSettings()
    serve: ServeSettings = ServeSettings()
    mlflow: MlflowSettings = MlflowSettings()
