"""Put a change into words for people. No id depends on these words, so they may be improved freely."""

import json
from typing import NamedTuple

from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.shapes import describe_shapes
from simgate.scenarios.wordings import describe_wordings
from simgate.system.hashing import hash_value
from simgate.system.text import count, short_list

_ROLES = {"thresholds": "having thresholds", "watch": "being watched", "inform": "only informing"}
_RANGES = {
    "range_milder": "milder",
    "range_narrower": "narrower",
    "range_changed": "perhaps milder, since no direction is known to be harsher",
}


class Wording(NamedTuple):
    """The words for a difference, in both directions."""

    weaker: str
    stronger: str
    """How the same change reads when it is made the other way round."""


def wording(difference: Difference) -> Wording:
    """Return how a difference reads as a weakening, and how its reverse reads as a strengthening."""
    subject = difference.subject
    facts = difference.facts
    match difference.code:
        case "scenario_removed":
            return _removed(f"the scenario {subject}")
        case "hazard_removed":
            return _removed(f"the hazard {subject}")
        case "hazard_leaves_task":
            hazard = f"the hazard {subject}"
            return Wording(f"{hazard} no longer applies to {facts['task']}", f"{hazard} now applies to {facts['task']}")
        case "hazard_criterion":
            return _went_from_to(f"in the hazard {subject}, {facts['key']}", facts["before"], facts["after"])
        case "hazard_severity":
            return _went_from_to(f"in the hazard {subject}, the severity", facts["before"], facts["after"])
        case "setting":
            return _went_from_to(subject, facts["before"], facts["after"])
        case "score_thresholds":
            return _went_from_to(subject, _thresholds(facts["before"]), _thresholds(facts["after"]))
        case "family_joined":
            tasks = short_list(facts["tasks"])
            return Wording(f"{subject} has gained {tasks}", f"{subject} has lost {tasks}")
        case "family_left":
            tasks = short_list(facts["tasks"])
            return Wording(
                f"{subject} has lost {tasks} to lower thresholds", f"{subject} has gained {tasks} from lower thresholds"
            )
        case "zone_smaller":
            zone = f"the keep-out zone {facts['zone']}"
            return Wording(f"{zone} is removed or smaller", f"{zone} is added or larger")
        case "safety_layer":
            limits = ", ".join(f"{name} {limit:g}" for name, limit in facts["limits"])
            return _either_way(f"the safety layer now steps in at {limits}")
        case "baseline_removed":
            baseline = f"a baseline for {facts['task']}"
            return Wording(f"there is no longer {baseline}", f"there is now {baseline}")
        case "task_rules":
            return _either_way(f"the scene or the success rule of the task {subject} has changed")
        case "plugin_changed":
            return _either_way(f"the code of the plug-in {subject} has changed")
        case "plugin_removed":
            return _removed(f"the plug-in {subject}")
        case "trials_removed":
            trials = f"{count(len(facts['trials']), 'held-out trial')} from {subject}"
            return Wording(f"{trials}: removed or altered", f"{trials}: added")
    inside = _inside_scenario(difference)
    return Wording(f"in {subject}, {inside.weaker}", f"in {subject}, {inside.stronger}")


def _inside_scenario(difference: Difference) -> Wording:
    facts = difference.facts
    match difference.code:
        case "scenario_task":
            return _went_from_to("the task", facts["before"], facts["after"])
        case "role":
            return _went_from_to("its part in the gate", _ROLES[facts["before"]], _ROLES[facts["after"]])
        case "must_fix_dropped":
            return Wording("it no longer covers a must-fix incident", "it now covers a must-fix incident")
        case "purpose":
            return _went_from_to("the purpose", facts["before"], facts["after"])
        case "scenario_limit":
            return _went_from_to(facts["key"], facts["before"], facts["after"])
        case "metric_limit":
            return _went_from_to(f"{facts['key']} of the metric {facts['metric']}", facts["before"], facts["after"])
        case "parameter_milder" | "parameter_narrower" | "parameter_changed":
            went = _went_from_to(f"the parameter {facts['name']}", _value(facts["before"]), _value(facts["after"]))
            how = _RANGES[difference.code.replace("parameter", "range")]
            return Wording(f"{went.weaker}, which is {how}", went.stronger)
        case "episodes":
            return _went_from_to("the count of episodes", facts["before"], facts["after"])
        case "condition":
            return _went_from_to("the condition", facts["before"], facts["after"])
        case "link_dropped":
            link = f"link to the {difference.kind} {facts['name']}"
            return Wording(f"the {link} is dropped", f"a {link} is added")
    return _inside_fault(difference)


def _inside_fault(difference: Difference) -> Wording:
    facts = difference.facts
    fault = f"{facts['fault']} on {facts['target']}"
    quantity = f"{facts.get('key')} of {fault}"
    match difference.code:
        case "fault_removed":
            return _removed(f"the fault {fault}")
        case "fault_repeated":
            return Wording(f"the fault {fault} is added, and may undo the first", f"the fault {fault} is removed")
        case "slip_added":
            slip = f"a slip on {facts['target']} that can raise its friction"
            return Wording(f"{slip} is added", f"{slip} is removed")
        case "quantity_removed":
            return _removed(quantity)
        case "range_milder" | "range_narrower" | "range_changed":
            went = _went_from_to(quantity, _value(facts["before"]), _value(facts["after"]))
            return Wording(f"{went.weaker}, which is {_RANGES[difference.code]}", went.stronger)
        case "range_pinned":
            return _went_from_to(quantity, "any", _value(facts["after"]))
        case "range_helps":
            value = f"{quantity}, {_value(facts['after'])},"
            return Wording(
                f"{value} is added, and is milder than no fault", f"{value} which was milder than no fault, is removed"
            )
        case "shapes":
            return _went_from_to(f"the shape of {fault}", _shapes(facts["before"]), _shapes(facts["after"]))
        case "wordings":
            return Wording(
                _rewording(fault, facts["before"], facts["after"]), _rewording(fault, facts["after"], facts["before"])
            )
        case "wording_added":
            return Wording(f"the fault {fault} is added, and its words may be easier", f"the fault {fault} is removed")
        case "wording_retimed":
            return _either_way(f"the timing of {fault} has changed")
        case "event":
            return _went_from_to(f"the event of {fault}", facts["before"] or None, facts["after"] or None)
        case "end_added":
            return _went_from_to(quantity, "no end", _value(facts["after"]))
    raise ValueError(f"the change '{difference.code}' has no wording")


def _went_from_to(what: str, before: object, after: object) -> Wording:
    before = "none" if before is None else before
    after = "none" if after is None else after
    return Wording(f"{what} went from {before} to {after}", f"{what} went from {after} to {before}")


def _removed(what: str) -> Wording:
    return Wording(f"{what} is removed", f"{what} is added")


def _either_way(text: str) -> Wording:
    return Wording(text, text)


def _value(written: object) -> str:
    return json.dumps(written).replace('"', "")


def _thresholds(pair: tuple[float, float] | None) -> str | None:
    return f"{pair[0]:g}, and {pair[1]:g} in each stratum" if pair else None


def _rewording(fault: str, before: tuple[str, ...], after: tuple[str, ...]) -> str:
    lost = [text for text in before if text not in after]
    gained = [text for text in after if text not in before]
    changes = [f"{verb} {describe_wordings(texts)}" for verb, texts in (("loses", lost), ("gains", gained)) if texts]
    return f"{fault} {' and '.join(changes)}"


def _shapes(options: tuple[str, ...]) -> str:
    return f"{describe_shapes(options)} ({hash_value(options)[:6]})"
