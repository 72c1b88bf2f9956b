"""The fields that each kind of table may have, and the headers and words that people use for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from simgate.fleet.tables.cells import OUTCOMES, YES_NO
from simgate.system.text import slug

TableKind = Literal["trials", "incidents", "log", "results"]
"""What a table contains. Results are another simulator's episodes, which `simgate results import` reads."""


@dataclass(frozen=True)
class Field:
    """How to find one field among a table's columns, and how to parse its cells."""

    form: Literal["text", "name", "time", "word", "outcome", "number", "count"]
    """How a cell is parsed. A name is text in the one spelling that `slug` gives."""
    headers: str
    """The headers that need no mapping, as slugs with spaces between them, the likeliest first."""
    words: Mapping[str, str] = field(default_factory=dict)
    """The meaning of each word that a cell may contain, by its `word_key`."""
    unit: str = ""
    default: str | None = None


def _words(**synonyms_by_meaning: str) -> dict[str, str]:
    """Map each meaning, and each of its space-separated synonyms, to that meaning."""
    meanings = {}
    for meaning, synonyms in synonyms_by_meaning.items():
        for word in (meaning.replace("_", "-"), *synonyms.split()):
            meanings[word] = meaning
    return meanings


INCIDENT_TYPES = _words(
    grip_loss="grip-lost lost-grip gripper-loss drop dropped dropped-part part-dropped slip",
    protective_stop="robot-protectivestop protectivestop p-stop safety-stop",
    emergency_stop="e-stop estop",
    collision="contact crash unwanted-contact",
    missed_grasp="missed-pick grasp-failure failed-grasp",
    misplacement="missed-placement place-failure failed-placement",
    sensor_dropout="dropout camera-dropout",
    sensor_noise="noise",
    latency="latency-spike command-latency lag delay",
    saturation="actuator-saturation torque-limit overload",
)
SEVERITIES = _words(
    minor="low lowest negligible trivial info",
    moderate="medium normal warning",
    severe="high highest major critical serious catastrophic fatal blocker",
)
_LEVELS = _words(info="debug trace notice ok information", warning="warn", error="err stale", fatal="critical crit")


def incident_type(word: str) -> str:
    """Return the known type of incident that a word means, or else the word itself in snake case."""
    key = slug(word)
    return INCIDENT_TYPES.get(key, key.replace("-", "_"))


MEASURES = {
    "payload_kg": Field("number", "payload mass part-mass weight", unit="kg"),
    "friction": Field("number", "friction friction-coefficient"),
    "latency_s": Field("number", "latency delay lag", unit="s"),
    "dropout_s": Field("number", "dropout", unit="s"),
    "noise_m": Field("number", "noise", unit="m"),
    "obstacle_height_m": Field("number", "obstacle-height", unit="m"),
    "force_n": Field("number", "peak-force impact-force contact-force", unit="N"),
    "speed_rad_s": Field("number", "speed joint-speed", unit="rad/s"),
}
"""The quantities that may have been measured when an incident happened."""

_SHARED = {
    "time": Field(
        "time",
        "timestamp datetime date-time time-utc timestamp-utc occurred-at started-at date incident-date time day when "
        "created created-at reported reported-at opened",
    ),
    "task": Field("name", "task task-name"),
    "checkpoint": Field("text", "checkpoint checkpoint-name policy policy-name policy-version model ckpt"),
    "robot": Field("text", "robot robot-id robot-name serial"),
    "origin": Field(
        "word", "origin domain", _words(real="hardware", synthetic="simulated simulation sim"), default="real"
    ),
}
_CODE = Field("text", "failure-code error-code fault-code code")
_VERSION = Field("number", "report-version revision rev")
_VIOLATION_HEADERS = (
    "violation violations violated n-violations num-violations violation-count safety-violation safety-violations "
    "unsafe safety-incident safety-event injury injuries injured harm collision collisions collided near-miss "
    "e-stop estop emergency-stop protective-stop safety-stop"
)
_SPLITS = _words(holdout="held-out hold-out heldout test eval evaluation", calibration="calib")

_TRIAL_FIELDS = {
    **_SHARED,
    # In a report or a log, `task_id` is more often the number of a job.
    "task": Field("name", f"{_SHARED['task'].headers} task-id"),
    "id": Field("text", "trial-id id trial trial-no trial-number episode run index no record-key"),
    "version": _VERSION,
    "start_id": Field("name", "start-id"),
    "recording": Field("text", "recording recorded-as dataset-episode"),
    "checkpoint_sha256": Field("name", "checkpoint-sha256 sha256"),
    "stratum": Field("name", "stratum condition", default="nominal"),
    "success": Field(
        "outcome", "success succeeded successful outcome result passed pass pass-fail status verdict", OUTCOMES
    ),
    "successes": Field("count", "successes n-successes num-successes passes success-count n-success num-success"),
    "failures": Field("count", "failures n-failures num-failures fails"),
    "trials": Field(
        "count", "trials n-trials num-trials attempts runs total n total-trials total-episodes trial-count"
    ),
    "split": Field("word", "split", _SPLITS, default="holdout"),
    "code": Field("text", f"{_CODE.headers} failure-mode failure-reason failure-type failure"),
    "notes": Field("text", "notes note comment comments remarks"),
    "session": Field("name", "session session-id session-name"),
    "violation": Field("text", _VIOLATION_HEADERS),
}

_INCIDENT_FIELDS = {
    **_SHARED,
    **MEASURES,
    "id": Field("text", "incident-id report-id id ticket issue-key key ref no record-key"),
    "version": Field("number", f"{_VERSION.headers} version"),
    "type": Field(
        "text", "incident-type type event-type event failure-mode failure category kind incident", INCIDENT_TYPES
    ),
    "code": _CODE,
    "severity": Field("word", "severity severity-level sev", SEVERITIES),
    "updated": Field("time", "updated updated-at last-updated modified last-modified"),
    "must_fix": Field("word", "must-fix", YES_NO),
    "description": Field("text", "description narrative summary what-happened details notes note comment comments"),
}

_LOG_FIELDS = {
    **_SHARED,
    **MEASURES,
    "time": Field("time", f"{_SHARED['time'].headers} t ts stamp elapsed elapsed-time secs seconds", unit="s"),
    # In a log the usual headers of these measures name signals, which are read sample by sample.
    **{name: replace(MEASURES[name], headers="") for name in ("latency_s", "noise_m", "force_n", "speed_rad_s")},
    "start": Field("time", ""),
    "episode": Field("text", "episode-index episode episode-id recording recording-id session session-id run-id"),
    "level": Field("word", "level log-level levelname", _LEVELS),
    "message": Field("text", "message msg"),
    "node": Field("text", "node logger"),
}

_RESULT_FIELDS = {
    **{name: spec for name, spec in _TRIAL_FIELDS.items() if name != "session"},
    # Here `run` names a whole run of episodes, so it is not a header of the id.
    "id": Field(
        "text",
        "trial-id id trial trial-no trial-number episode index no episode-index episode-id episode-ix episode-idx seed "
        "record-key",
    ),
    "run": Field("text", "run run-id run-name"),
    "origin": replace(_SHARED["origin"], default="synthetic"),
    "stratum": replace(_TRIAL_FIELDS["stratum"], headers="scenario condition stratum"),
    "trials": Field("count", f"episodes n-episodes num-episodes rollouts {_TRIAL_FIELDS['trials'].headers}"),
    "rate": Field("number", "success-rate sim-success rate"),
    "percent": Field("number", "pc-success success-percent success-pct"),
    "violation": Field("word", "violation violated unsafe", YES_NO),
    "violations": Field("count", "violations n-violations num-violations"),
    "error": Field("text", "error errors n-errors num-errors"),
    "error_count": Field("text", "errors n-errors num-errors error-count errored exceptions num-exceptions"),
    "reason": Field("text", "failure-reason fail-reason termination-reason end-reason reason"),
    "task": Field("name", f"{_TRIAL_FIELDS['task'].headers} task-idx task-index"),
    "suite": Field("name", "suite task-suite task-suite-name task-group benchmark"),
    "shard": Field("text", "shard shard-id shard-index shard-idx"),
    "shards": Field("count", "shards num-shards n-shards shard-count shard-total total-shards"),
    "episodes_per_task": Field("count", "episodes-per-task planned-episodes expected-episodes num-episodes n-episodes"),
    "total_episodes": Field("count", "total-episodes num-episodes-total"),
}

FIELDS: dict[TableKind, dict[str, Field]] = {
    "trials": _TRIAL_FIELDS,
    "incidents": _INCIDENT_FIELDS,
    "log": _LOG_FIELDS,
    "results": _RESULT_FIELDS,
}
ALL_FIELDS = _RESULT_FIELDS | _INCIDENT_FIELDS | _LOG_FIELDS | _TRIAL_FIELDS | {"time": _LOG_FIELDS["time"]}
"""The fields that a mapping with no `kind` may name. `time` is a log's, so that it may have a unit."""
