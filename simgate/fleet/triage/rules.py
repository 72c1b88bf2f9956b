"""An incident's failure mode, gap category and severity, each with its reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from simgate.fleet.triage.modes import UNCLASSIFIED, Severity
from simgate.fleet.triage.reading import PhraseMatch
from simgate.fleet.triage.vocabulary import Vocabulary

_SYMPTOMS = ("grip_loss", "missed_grasp", "misplacement", "collision", "protective_stop", "force_spike", "fall")
"""They say what happened and not why, so other words or findings may set their category."""
_DETECTED_CAUSES = {
    "dropout": "sensing",
    "frozen": "sensing",
    "timing_gap": "timing",
    "latency_spike": "timing",
    "saturation": "actuation",
}


@dataclass
class Triage:
    mode: str = UNCLASSIFIED
    category: str = UNCLASSIFIED
    severity: str = "moderate"
    sounds_severe: bool = False
    """By its words, whatever severity the report gives."""
    why: dict[str, str] = field(default_factory=dict)
    """By `mode`, `category` and `severity`, and `denied` for what the text rules out."""


def named_type(incident: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """What the file calls it, or else its mode. This is far quicker than all of triage."""
    if incident["type"] not in (None, UNCLASSIFIED):
        return str(incident["type"])
    found = (
        _best(vocabulary.mode_phrases.find(incident[name] or ""), list(vocabulary.all_modes))
        for name in ("code", "description", "details")
        if incident[name]
    )
    return next((hit.label for hit in found if hit), UNCLASSIFIED)


def triage(incident: Mapping[str, Any], vocabulary: Vocabulary, mode: str | None = None) -> Triage:
    """`mode` is one that a person gave."""
    evidence, found = incident["evidence"] or [], Triage()
    # A detector's own sentence is no report, and a message that it quotes is.
    quoted = [one["text"].partition(": ")[2] for one in evidence if one["detector"] == "messages"]
    text = ". ".join(quoted) if evidence else incident["description"] or ""
    kind, code, details = (incident[name] or "" for name in ("type", "code", "details"))
    hits = vocabulary.mode_phrases.find(text)
    if mode:
        found.mode = mode
    elif kind in vocabulary.all_modes and kind != UNCLASSIFIED:
        detected = f"the detector `{evidence[0]['detector']}` fired" if evidence else "the report gives that type"
        found.mode, found.why["mode"] = (
            kind,
            f"its code, {code}, stands for that" if code and not evidence else detected,
        )
    else:
        found.why["mode"] = "no code, detector or word points to a physical fault"
        named = (("its type", kind.replace("_", " ")), ("its code", code))
        for place, said in (
            *((place, vocabulary.mode_phrases.find(words)) for place, words in named if words),
            ("the text", hits),
            ("another column", vocabulary.mode_phrases.find(details)),
        ):
            if best := _best(said, list(vocabulary.all_modes)):
                found.mode, found.why["mode"] = best.label, f"{place} says '{best.words}'"
                break
    if denied := [f"'{hit.words}'" for hit in hits if hit.denied]:
        found.why["denied"] = f"the text rules out {', '.join(dict.fromkeys(denied))}"
    words = f"{kind.replace('_', ' ')}. {code}. {text}. {details}"
    _set_category(found, words, hits, [one["detector"] for one in evidence], vocabulary)
    _set_severity(found, words, incident["severity"], vocabulary)
    return found


def _best(hits: list[PhraseMatch], order: list[str]) -> PhraseMatch | None:
    """A mistake of planning explains all else. Otherwise the gravest outcome names the incident."""
    affirmed = [hit for hit in hits if not hit.denied]
    return min(affirmed, key=lambda hit: _rank(hit.label, order), default=None)


def _rank(mode: str, order: list[str]) -> float:
    return order.index("collision") + 0.5 if mode == UNCLASSIFIED else order.index(mode)


def _set_category(
    found: Triage, words: str, hits: list[PhraseMatch], detectors: list[str], vocabulary: Vocabulary
) -> None:
    mode = vocabulary.all_modes.get(found.mode, vocabulary.all_modes[UNCLASSIFIED])
    found.category, found.why["category"] = mode.category, f"that is usual for {found.mode}"
    if found.mode not in _SYMPTOMS:
        return
    others = [hit for hit in hits if not hit.denied and hit.label not in _SYMPTOMS]
    others = [hit for hit in others if vocabulary.all_modes[hit.label].category not in (UNCLASSIFIED, "content")]
    if detector := next((name for name in detectors if name in _DETECTED_CAUSES), None):
        found.category, found.why["category"] = _DETECTED_CAUSES[detector], f"the detector `{detector}` fired with it"
    elif cause := next((hit for hit in vocabulary.cause_phrases.find(words) if not hit.denied), None):
        found.category, found.why["category"] = cause.label, f"the text says '{cause.words}'"
    elif others:
        found.category = vocabulary.all_modes[others[0].label].category
        found.why["category"] = f"the text says '{others[0].words}'"


def _set_severity(found: Triage, words: str, reported: str | None, vocabulary: Vocabulary) -> None:
    rank = get_args(Severity).index
    mode = vocabulary.all_modes.get(found.mode, vocabulary.all_modes[UNCLASSIFIED])
    affirmed = [hit for hit in vocabulary.severity_phrases.find(words) if not hit.denied]
    if found.mode == "near_miss":  # Its own words name a contact that did not happen.
        affirmed = [hit for hit in affirmed if hit.size == 1]
    worst = max(affirmed, key=lambda hit: rank(hit.label), default=None)
    found.sounds_severe = bool(worst and worst.label == "severe")
    if reported:
        doubt = f", though the text says '{worst.words}'" if worst and rank(worst.label) > rank(reported) else ""
        found.severity, found.why["severity"] = reported, f"the report says so{doubt}"
    elif worst and (rank(worst.label) > rank(mode.severity) or (worst.label == "minor" and mode.severity != "severe")):
        found.severity, found.why["severity"] = worst.label, f"the text says '{worst.words}'"
    else:
        found.severity, found.why["severity"] = mode.severity, f"that is usual for {found.mode}"
