"""The id by which a waiver names one change and no other.

An id is a hash of the change's code and facts. The first release hashed a sentence instead, and teams have signed
waivers for those ids. So its codes keep their sentences here, as spellings. Nobody reads them, and they never change.
What people read is in `wording.py`.
"""

import json

import numpy as np

from simgate.faults.content import SHAPES, hull_of
from simgate.scenarios.changes.difference import Difference
from simgate.system.hashing import hash_value

_ROLES = {"thresholds": "having thresholds", "watch": "being watched", "inform": "only informing"}
_RANGES = {
    "range_milder": "milder",
    "range_narrower": "narrower",
    "range_changed": "perhaps milder, since no direction is known to be harsher",
}


def change_id(difference: Difference) -> str:
    """Return the id of a difference: `chg-` and 12 hexadecimal digits."""
    spelling = _first_spelling(difference) or [difference.code, difference.facts]
    digest = hash_value([difference.kind, difference.subject, *spelling])
    return f"chg-{digest[:12]}"


def _first_spelling(difference: Difference) -> list[object] | None:
    """Return what the first release hashed, or None for a code that came later."""
    subject = difference.subject
    facts = difference.facts
    inside = _inside_scenario(difference)
    if inside:
        return [f"in {subject}, {inside}"]
    match difference.code:
        case "scenario_removed":
            return [f"the scenario {subject} is removed", facts["conditions"]]
        case "hazard_removed":
            return [f"the hazard {subject} is removed"]
        case "hazard_leaves_task":
            return [f"the hazard {subject} no longer applies to {facts['task']}"]
        case "hazard_criterion":
            after = "none" if facts["after"] is None else facts["after"]
            return [f"in the hazard {subject}, {facts['key']} went from {facts['before']} to {after}"]
        case "hazard_severity":
            return [f"in the hazard {subject}, the severity went from {facts['before']} to {facts['after']}"]
        case "setting":
            return [f"{subject} went from {facts['before']} to {facts['after']}"]
        case "score_thresholds":
            return [f"{subject} went from {_thresholds(facts['before'])} to {_thresholds(facts['after'])}"]
        case "zone_smaller":
            return [f"the keep-out zone {facts['zone']} is removed or smaller", facts["after"]]
        case "safety_layer":
            limits = ", ".join(f"{name} {limit:g}" for name, limit in facts["limits"])
            return [f"the safety layer now steps in at {limits}"]
        case "baseline_removed":
            return [f"there is no longer a baseline for {facts['task']}"]
        case "task_rules":
            sentence = f"the scene or the success rule of the task {subject} has changed"
            return [sentence, facts["before"], facts["after"]]
        case "trials_removed":
            number = len(facts["trials"])
            noun = "held-out trial" if number == 1 else "held-out trials"
            return [f"{number:,} {noun} from {subject}: removed or altered", facts["trials"]]
    return None


def _inside_scenario(difference: Difference) -> str | None:
    """Return the first release's words for a difference within one scenario, or None for any other code."""
    facts = difference.facts
    before = facts.get("before")
    after = facts.get("after")
    fault = f"{facts.get('fault')} on {facts.get('target')}"
    quantity = f"{facts.get('key')} of {fault}"
    match difference.code:
        case "scenario_task":
            return f"the task went from {before} to {after}"
        case "role":
            return f"its part in the gate went from {_ROLES[facts['before']]} to {_ROLES[facts['after']]}"
        case "must_fix_dropped":
            return "it no longer stands for a must-fix incident"
        case "purpose":
            return f"the purpose went from {before} to {after}"
        case "scenario_limit":
            return f"{facts['key']} went from {before} to {after}"
        case "episodes":
            return f"the count of episodes went from {before} to {after}"
        case "condition":
            return f"the condition went from {before} to {after}"
        case "link_dropped":
            return f"the link to the {difference.kind} {facts['name']} is dropped"
        case "fault_removed":
            return f"the fault {fault} is removed"
        case "slip_added":
            return f"a slip on {facts['target']} that can raise its friction is added"
        case "quantity_removed":
            return f"{quantity} is removed"
        case "range_milder" | "range_narrower" | "range_changed":
            return f"{quantity} went from {_value(before)} to {_value(after)}, which is {_RANGES[difference.code]}"
        case "range_pinned":
            return f"{quantity} went from any to {_value(after)}"
        case "range_helps":
            return f"{quantity}, {_value(after)}, is added, and is milder than no fault"
        case "shapes":
            return f"the shape of {fault} went from {_shapes(facts['before'])} to {_shapes(facts['after'])}"
        case "event":
            return f"the event of {fault} went from {before or 'none'} to {after or 'none'}"
        case "end_added":
            return f"{quantity} went from no end to {_value(after)}"
    return None


def _value(written: object) -> str:
    return json.dumps(written).replace('"', "")


def _thresholds(pair: tuple[float, float] | None) -> str:
    return f"{pair[0]:g}, and {pair[1]:g} in each stratum" if pair else "none"


def _shapes(options: tuple[str, ...]) -> str:
    if options[0] in SHAPES:
        named = " or ".join(options)
    else:
        sizes_mm = 1e3 * np.ptp(hull_of(options[0]), axis=0)
        size = " × ".join(f"{size_mm:.1f}" for size_mm in sizes_mm)
        named = f"a hull of {size} mm"
    return f"{named} ({hash_value(options)[:6]})"
