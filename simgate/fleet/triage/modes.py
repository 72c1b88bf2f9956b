"""The failure modes, and the words by which people and programs report them."""

from dataclasses import dataclass
from typing import Literal

Category = Literal["sensing", "actuation", "physics", "modelling", "timing", "appearance", "content", "unclassified"]
Severity = Literal["minor", "moderate", "severe"]
UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class IncidentMode:
    """A failure mode's usual gap category and severity, and the phrases that report it."""

    category: Category
    severity: Severity
    phrases: str
    """Commas separate the phrases. Within a phrase, `|` separates alternatives for one word."""


PERSON = (
    "person|people|operator|worker|human|technician|employee|pedestrian|visitor|someone|staff|colleague|associate|"
    "contractor|customer|patient|child|man|woman|engineer|supervisor|bystander|he|she|him|her|me|bodypart"
)
"""Words such as 'his foot' are replaced by `bodypart` before phrases are matched."""
_HIT = (
    "hit|struck|strike|bump|collide|collision|contact|touch|crash|knock|pinch|crush|ran|trap|pinned|squeeze|caught|"
    "kick|punch|slap|poke|jab|graze|squash|shove|ram"
)
_SENSOR = "sensor|camera|signal|frame|image|feed|encoder|lidar|reading|depth|imu|video|stream"
_LINK = "connection|link|network|wifi|packet|message|command|communication|heartbeat"

MODES: dict[str, IncidentMode] = {
    "person_contact": IncidentMode("content", "severe", f"{_HIT} {PERSON}, fell|drop|land on|onto {PERSON}, bodypart"),
    "near_miss": IncidentMode("content", "moderate", f"near miss, close call, nearly|almost|narrowly {_HIT} {PERSON}"),
    "collision": IncidentMode(
        "content",
        "moderate",
        "collide|collision|crash|hit|struck|strike|bump|knock|clip|scrape|ram|impact, unwanted|unexpected contact, "
        "ran|run|drove into, nearly|almost|narrowly hit|struck|collide",
    ),
    "grip_loss": IncidentMode(
        "physics",
        "moderate",
        "drop|slip|slid|slide|slippage|eject|fumble, lost|lose|loss grip|grasp|hold|vacuum|suction, let go, "
        "fell|fall|fallen part|object|item|box|cube|workpiece|gripper|load, release early|prematurely",
    ),
    "missed_grasp": IncidentMode(
        "sensing",
        "minor",
        "miss|fail|failure|empty|misalign grasp|pick|grab|grip, miss part|object|item, mispick|misgrasp|misalign, "
        "close|grasp|grab nothing|air, not pick|grasp|grab",
    ),
    "misplacement": IncidentMode(
        "modelling", "minor", "misplace, miss|fail|off placement|bin|target|slot|hole, place|land outside|crooked|askew"
    ),
    "protective_stop": IncidentMode("physics", "moderate", "protective|safety stop, p stop, pstop"),
    "emergency_stop": IncidentMode("unclassified", "moderate", "emergency stop, e stop, estop"),
    "force_spike": IncidentMode("physics", "moderate", "force spike|peak|exceed|excessive|high, jam|wedge|snag"),
    "fall": IncidentMode("physics", "severe", "topple|overturn, fell|fall|tip over, robot|arm|amr|base fell|fallen"),
    "tilt": IncidentMode("physics", "moderate", "tilt recover"),
    "sensor_dropout": IncidentMode(
        "sensing",
        "minor",
        f"dropout, drop out {_SENSOR}, {_SENSOR} drop|lost|loss|lose|disconnect|offline|dead|missing|fail|timeout|no, "
        "fail|cannot|unable connect device|sensor|camera",
    ),
    "sensor_frozen": IncidentMode("sensing", "minor", f"{_SENSOR} frozen|froze|freeze|stuck|stale|hang|hung"),
    "sensor_noise": IncidentMode(
        "sensing", "minor", f"noisy, {_SENSOR}|pose|estimate noise|jitter|jittery|flicker|jump"
    ),
    "drift": IncidentMode("sensing", "minor", "drift|miscalibrate|bias, calibration off|bad|error|lost|out"),
    "camera_moved": IncidentMode(
        "sensing",
        "minor",
        "camera|cam|webcam displace|shifted|misalign|reposition|remount|tilted|askew|crooked|loose, "
        "camera|cam|webcam knock|bump|move out position|place|alignment, "
        "someone|somebody move camera|cam|webcam",
    ),
    "misperception": IncidentMode(
        "appearance",
        "minor",
        "misdetect|misidentify|glare|reflection|shadow|occlude|occlusion|blur|blurry|overexpose|underexpose|sunlight, "
        "not|fail|false|miss|wrong detect|detection|see|recognise|recognize, dim|low|poor|bright light|lighting",
    ),
    "latency": IncidentMode("timing", "minor", f"latency|lag|laggy|delay, slow|late {_LINK}|inference|response"),
    "timing_gap": IncidentMode(
        "timing", "minor", f"jitter|overrun|timeout, miss deadline, time out, {_LINK} drop|lost|loss|lose"
    ),
    "saturation": IncidentMode(
        "actuation",
        "minor",
        "saturate|overload|overcurrent, torque|current|effort limit|max|maximum|exceed, "
        "hit torque|current|effort limit, stall motor|joint|servo|actuator|drive|gripper|torque|current|axis|wheel",
    ),
    "tracking_error": IncidentMode(
        "actuation",
        "minor",
        "overshoot|overshot|backlash|sag|droop|oscillate|vibrate|wobble, tracking|following|position error|deviation, "
        "joint|motor|servo stuck|seize, path tolerance",
    ),
    "overheating": IncidentMode(
        "actuation", "minor", "overheat|overheated|overtemperature|thermal, too hot, temperature high|limit|exceed"
    ),
    UNCLASSIFIED: IncidentMode(
        "unclassified",
        "moderate",
        "planning|planner|plan|logic|instruction|scheduling error|mistake|bug|fail|failure|wrong, "
        "server|process|node|software|driver|program|app crash, "
        "wrong|incorrect bin|order|sequence|station|shelf|route",
    ),
    "wrong_object": IncidentMode(
        "content",
        "moderate",
        "wrong|incorrect object|item|part|product|workpiece|box|cube|block|ball|cup|bottle|tool|colour|color, "
        "distractor",
    ),
    "wrong_task": IncidentMode(
        "content",
        "moderate",
        "wrong|incorrect|different task|job|skill, ignore|misunderstood|misinterpret instruction|prompt|command, "
        "follow|execute|perform wrong|previous|old instruction|prompt",
    ),
    "stall": IncidentMode(
        "content",
        "minor",
        "stall|hesitate|dither|motionless, robot|policy|arm froze|frozen|freeze|idle, stop moving, stood|stand still, "
        "no progress",
    ),
}
"""If a text reports two modes equally well, the earlier wins. The words of `unclassified` mark what no physical
fault would explain."""

CAUSES: dict[Category, str] = {
    "appearance": "glare|reflection|reflective|shiny|shadow|dark|sunlight|lighting|transparent|occlude|colour|color",
    "physics": "wet|oily|oil|greasy|slippery|friction|dusty|bounce",
    "modelling": "heavy|heavier|overweight|oversize|undersize|unbalanced, centre|center mass|gravity",
    "content": "clutter|obstacle|debris|unfamiliar, unknown|new|foreign object|part",
    "timing": "latency|lag|delay",
    "actuation": "worn|backlash|overheat|overheated, weak gripper|motor|grip",
    "sensing": "miscalibrate|noisy|dropout",
}
"""Words for why it happened. They set the category, where the mode only says what happened."""

SEVERITY_WORDS: dict[Severity, str] = {
    "severe": "injure|injury|hurt|bruise|bleed|fracture|laceration|hospital|hospitalise|hospitalize|ambulance|"
    f"amputate|amputation|death|casualty|fatality|killed|stitches|concussion|sprain|wound|electrocute|smoke|burning|"
    f"flames|blood|bled|paramedic|unconscious|swollen|bandage|scald|bodypart, "
    f"urgent care, emergency room, first aid, electric|electrical shock, catch|caught|on fire, {_HIT} {PERSON}, "
    "severity|priority|risk|impact critical|severe|highest|catastrophic",
    "moderate": "damage|broke|broken|crack|bent|dent|destroy|shatter|scrap",
    "minor": "",
}
"""Words that raise a mode's usual severity."""

NEGATIONS = "no not never without none neither nor nobody nothing zero cannot avoid prevent"
