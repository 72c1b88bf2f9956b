"""What each kind of table may hold, and the headers and words by which people give it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from simgate.fleet.tables.cells import OUTCOMES, YES_NO
from simgate.system.text import slug

Kind = Literal["trials", "incidents", "log", "results"]
"""Results are another simulator's episodes, which `simgate results import` takes."""


@dataclass(frozen=True)
class Field:
    form: Literal["text", "name", "time", "word", "outcome", "number", "count"]
    """A name is text in one spelling, as `slug` gives it."""
    headers: str
    """Those that need no mapping, as slugs, the likeliest first."""
    words: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    default: str | None = None


def _words(**meanings: str) -> dict[str, str]:
    return {
        word: meaning for meaning, words in meanings.items() for word in (meaning.replace("_", "-"), *words.split())
    }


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
    return INCIDENT_TYPES.get(slug(word), slug(word).replace("-", "_"))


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
"""What was measured when an incident happened."""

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
_VIOLATIONS = (
    "violation violations violated n-violations num-violations violation-count safety-violation safety-violations "
    "unsafe safety-incident safety-event injury injuries injured harm collision collisions collided near-miss "
    "e-stop estop emergency-stop protective-stop safety-stop"
)
FIELDS: dict[Kind, dict[str, Field]] = {
    "trials": {
        **_SHARED,
        "id": Field("text", "trial-id id trial trial-no trial-number episode run index no"),
        "version": _VERSION,
        "start_id": Field("name", "start-id"),
        "recording": Field("text", "recording recorded-as dataset-episode"),
        "checkpoint_sha256": Field("name", "checkpoint-sha256 sha256"),
        "stratum": Field("name", "stratum condition", default="nominal"),
        "success": Field(
            "outcome", "success succeeded successful outcome result passed pass pass-fail status", OUTCOMES
        ),
        "successes": Field("count", "successes n-successes num-successes passes"),
        "failures": Field("count", "failures n-failures num-failures fails"),
        "trials": Field("count", "trials n-trials num-trials attempts runs total n"),
        "split": Field(
            "word",
            "split",
            _words(holdout="held-out hold-out heldout test eval evaluation", calibration="calib"),
            default="holdout",
        ),
        "code": replace(_CODE, headers=f"{_CODE.headers} failure-mode failure-reason failure-type failure"),
        "notes": Field("text", "notes note comment comments remarks"),
        "session": Field("name", "session session-id session-name"),
        "violation": Field("text", _VIOLATIONS),
    },
    "incidents": {
        **_SHARED,
        **MEASURES,
        "id": Field("text", "incident-id report-id id ticket issue-key key ref no"),
        "version": replace(_VERSION, headers=f"{_VERSION.headers} version"),
        "type": Field(
            "text", "incident-type type event-type event failure-mode failure category kind incident", INCIDENT_TYPES
        ),
        "code": _CODE,
        "severity": Field("word", "severity severity-level sev", SEVERITIES),
        "updated": Field("time", "updated updated-at last-updated modified last-modified"),
        "must_fix": Field("word", "must-fix", YES_NO),
        "description": Field("text", "description narrative summary what-happened details notes note comment comments"),
    },
    "log": {
        **_SHARED,
        **MEASURES,
        "time": replace(
            _SHARED["time"], headers=f"{_SHARED['time'].headers} t ts stamp elapsed elapsed-time secs seconds", unit="s"
        ),
        # In a log these name signals, which are read sample by sample.
        **{name: replace(MEASURES[name], headers="") for name in ("latency_s", "noise_m", "force_n", "speed_rad_s")},
        "start": Field("time", ""),
        "episode": Field("text", "episode-index episode episode-id recording recording-id session session-id run-id"),
        "level": Field("word", "level log-level levelname", _LEVELS),
        "message": Field("text", "message msg"),
        "node": Field("text", "node logger"),
    },
}
FIELDS["results"] = {name: field for name, field in FIELDS["trials"].items() if name != "session"} | {
    "id": Field(
        "text", f"{FIELDS['trials']['id'].headers} episode-index episode-id episode-ix seed".replace(" run", "")
    ),
    "run": Field("text", "run run-id run-name"),
    "origin": replace(_SHARED["origin"], default="synthetic"),
    "stratum": replace(FIELDS["trials"]["stratum"], headers="scenario condition stratum"),
    "trials": Field("count", f"episodes n-episodes num-episodes rollouts {FIELDS['trials']['trials'].headers}"),
    "rate": Field("number", "success-rate sim-success rate"),
    "percent": Field("number", "pc-success success-percent success-pct"),
    "violation": Field("word", "violation violated unsafe", YES_NO),
    "violations": Field("count", "violations n-violations num-violations"),
    "error": Field("text", "error errors n-errors num-errors"),
}
ALL_FIELDS = (
    FIELDS["results"] | FIELDS["incidents"] | FIELDS["log"] | FIELDS["trials"] | {"time": FIELDS["log"]["time"]}
)
