"""Decide an incident's failure mode, gap category and severity, each with its reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from simgate.fleet.triage.modes import UNCLASSIFIED, IncidentMode, Severity
from simgate.fleet.triage.other_columns import evidence_in
from simgate.fleet.triage.phrases import PhraseMatch
from simgate.fleet.triage.vocabulary import Vocabulary

_MISTAKES = (UNCLASSIFIED, "wrong_object", "wrong_task")
"""These modes are of a wrong choice, which explains the lesser modes that follow from it."""
_SYMPTOMS = (
    *("grip_loss", "missed_grasp", "misplacement", "collision", "protective_stop", "force_spike", "fall"),
    *("wrong_object", "wrong_task", "stall"),
)
"""These modes say what happened and not why, so other words or a detector may set their category."""
_DETECTED_CAUSES = {
    "dropout": "sensing",
    "frozen": "sensing",
    "timing_gap": "timing",
    "latency_spike": "timing",
    "saturation": "actuation",
}
"""The gap category that each detector points to."""


@dataclass
class Triage:
    """How an incident is classified, and why."""

    mode: str = UNCLASSIFIED
    category: str = UNCLASSIFIED
    severity: str = "moderate"
    mode_is_stated: bool = False
    """Whether its mode comes from its type, its code or a detector, and not from free text."""
    sounds_severe: bool = False
    """Whether its words are those of a severe incident, whatever severity the report gives."""
    why: dict[str, str] = field(default_factory=dict)
    """The reasons, under `mode`, `category` and `severity`. Under `denied` is what the text rules out."""


def incident_type_or_mode(incident: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """Return the type that the file gives an incident, or else its failure mode. This is far quicker than `triage`."""
    if incident["type"] not in (None, UNCLASSIFIED):
        return str(incident["type"])
    for text in (incident["code"], incident["description"], evidence_in(incident["details"], vocabulary)):
        if text:
            match = _gravest_mode(vocabulary.mode_phrases.find(text), vocabulary)
            if match:
                return match.label
    return UNCLASSIFIED


def triage(incident: Mapping[str, Any], vocabulary: Vocabulary, mode: str | None = None) -> Triage:
    """Classify a row of REPORTED. `mode` is a failure mode that a person gave it, which is then used as it is."""
    evidence = incident["evidence"] or []
    detectors = [entry["detector"] for entry in evidence]
    if evidence:
        # A detector's own sentence is not a report, but a log message that it quotes is.
        text = ". ".join(entry["text"].partition(": ")[2] for entry in evidence if entry["detector"] == "messages")
    else:
        text = incident["description"] or ""
    text_matches = vocabulary.mode_phrases.find(text)

    result = Triage()
    if mode:
        result.mode = mode
    else:
        result.mode, result.why["mode"] = _choose_mode(incident, text_matches, detectors, vocabulary)
        result.mode_is_stated = bool(evidence) or _names_a_mode(incident, vocabulary)
    denied = dict.fromkeys(f"'{match.words}'" for match in text_matches if match.denied)
    if denied:
        result.why["denied"] = "the text rules out " + ", ".join(denied)

    type_words = (incident["type"] or "").replace("_", " ")
    all_words = ". ".join([type_words, incident["code"] or "", text, evidence_in(incident["details"], vocabulary)])
    result.category, result.why["category"] = _choose_category(
        result.mode, all_words, text_matches, detectors, vocabulary
    )
    gravest = _gravest_severity(result.mode, all_words, vocabulary)
    result.sounds_severe = gravest is not None and gravest.label == "severe"
    result.severity, result.why["severity"] = _choose_severity(result.mode, incident["severity"], gravest, vocabulary)
    return result


def _names_a_mode(incident: Mapping[str, Any], vocabulary: Vocabulary) -> bool:
    """Return whether the incident's type or code gives it a mode."""
    reported_type = incident["type"] or ""
    if reported_type in vocabulary.all_modes and reported_type != UNCLASSIFIED:
        return True
    names = [name for name in (reported_type.replace("_", " "), incident["code"]) if name]
    return any(_gravest_mode(vocabulary.mode_phrases.find(name), vocabulary) for name in names)


def _choose_mode(
    incident: Mapping[str, Any], text_matches: list[PhraseMatch], detectors: list[str], vocabulary: Vocabulary
) -> tuple[str, str]:
    """Return the failure mode and the reason for it."""
    reported_type = incident["type"] or ""
    code = incident["code"] or ""
    if reported_type in vocabulary.all_modes and reported_type != UNCLASSIFIED:
        if detectors:
            return reported_type, f"the detector `{detectors[0]}` fired"
        if code:
            return reported_type, f"its code, {code}, means that"
        return reported_type, "the report gives that type"

    find = vocabulary.mode_phrases.find
    matches_by_place = {
        "its type": find(reported_type.replace("_", " ")) if reported_type else [],
        "its code": find(code) if code else [],
        "the text": text_matches,
        "another column": find(evidence_in(incident["details"], vocabulary)),
    }
    for place, matches in matches_by_place.items():
        match = _gravest_mode(matches, vocabulary)
        if match:
            return match.label, f"{place} says '{match.words}'"
    return UNCLASSIFIED, "no code, detector or word points to a physical fault"


def _gravest_mode(matches: list[PhraseMatch], vocabulary: Vocabulary) -> PhraseMatch | None:
    """Return the match, of those that are not denied, whose mode comes first in the vocabulary.

    A mistake, such as one of planning, explains every lesser mode, so it ranks just after a collision. It hides no mode
    that is severe.
    """
    modes = list(vocabulary.all_modes)

    def rank(match: PhraseMatch) -> float:
        if match.label == "camera_moved":  # It explains a missed grasp or target.
            return modes.index("grip_loss") + 0.5
        return modes.index("collision") + 0.5 if match.label in _MISTAKES else modes.index(match.label)

    reported = [match for match in matches if not match.denied]
    if any(vocabulary.all_modes[match.label].severity == "severe" for match in reported):
        reported = [match for match in reported if match.label not in _MISTAKES] or reported
    return min(reported, key=rank, default=None)


def _choose_category(
    mode: str, all_words: str, text_matches: list[PhraseMatch], detectors: list[str], vocabulary: Vocabulary
) -> tuple[str, str]:
    """Return the gap category and the reason for it."""
    if mode in _SYMPTOMS:
        for detector in detectors:
            if detector in _DETECTED_CAUSES:
                return _DETECTED_CAUSES[detector], f"the detector `{detector}` fired with it"
        for cause in vocabulary.cause_phrases.find(all_words):
            if not cause.denied:
                return cause.label, f"the text says '{cause.words}'"
        for match in text_matches:  # Another mode in the text, such as a frozen camera, may be the cause.
            category = vocabulary.all_modes[match.label].category
            if not match.denied and match.label not in _SYMPTOMS and category not in (UNCLASSIFIED, "content"):
                return category, f"the text says '{match.words}'"
    return _defaults_of(mode, vocabulary).category, f"that is usual for {mode}"


def _gravest_severity(mode: str, all_words: str, vocabulary: Vocabulary) -> PhraseMatch | None:
    matches = [match for match in vocabulary.severity_phrases.find(all_words) if not match.denied]
    if mode == "near_miss":  # Its longer phrases name a contact that did not happen.
        matches = [match for match in matches if match.word_count == 1]
    return max(matches, key=lambda match: severity_rank(match.label), default=None)


def _choose_severity(
    mode: str, reported: str | None, gravest: PhraseMatch | None, vocabulary: Vocabulary
) -> tuple[str, str]:
    """Return the severity and the reason for it. The report's rating wins, then its words, then the mode's default."""
    if reported:
        if gravest and severity_rank(gravest.label) > severity_rank(reported):
            return reported, f"the report says so, though the text says '{gravest.words}'"
        return reported, "the report says so"
    usual = _defaults_of(mode, vocabulary).severity
    if gravest:
        raises_it = severity_rank(gravest.label) > severity_rank(usual)
        may_lower_it = gravest.label == "minor" and usual != "severe"
        if raises_it or may_lower_it:
            return gravest.label, f"the text says '{gravest.words}'"
    return usual, f"that is usual for {mode}"


def severity_rank(severity: str) -> int:
    """Return a number that is greater for a graver severity."""
    return get_args(Severity).index(severity)


def _defaults_of(mode: str, vocabulary: Vocabulary) -> IncidentMode:
    return vocabulary.all_modes.get(mode, vocabulary.all_modes[UNCLASSIFIED])
