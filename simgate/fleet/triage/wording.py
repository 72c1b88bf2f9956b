"""Prepare a report's text for the sentence encoder, which cannot tell 'no injury' from 'injury'."""

import re
from collections.abc import Mapping
from typing import Any

from simgate.fleet.triage.modes import PERSON
from simgate.fleet.triage.other_columns import evidence_in
from simgate.fleet.triage.phrases import MAX_TEXT_CHARACTERS
from simgate.fleet.triage.vocabulary import Vocabulary

_SENTENCE_END = re.compile(r"(?<=[.!;])\s+|(?<=\?)\s+(?!no|nil|\s)|\n+", re.IGNORECASE)
_CLAUSE_START = re.compile(r"(?=, (?!\w+,? n?or |n?or )|: (?!n[o/i]|0)| but | and | so | just )", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{2,}")
_ALL_IS_WELL = re.compile(
    r"\W*(and |but )?((the |all |both )?\w+ (is|was|are|were) (unhurt|unharmed|uninjured)"
    r"|every(one|body) (is|was) (fine|ok|okay|safe))\W*",
    re.IGNORECASE,
)
_ROLES = (
    "user|guest|driver|nurse|student|kid|boy|girl|guy|lady|spotter|picker|packer|checker|cleaner|porter|inspector|"
    "mechanic|fitter|intern|apprentice|trainer|researcher|assistant|resident|shopper|volunteer|cyclist|passenger"
)
_PERSON = re.compile(
    rf"(?i:\b(?:(?:{PERSON}|{_ROLES})s?|i|my|his|their|somebody)\b)"
    r"|(?<!bot)(?<!arm)(?<!\b[Ii]t)'s\b|(?<=[a-z] )(?<![Tt]he )[A-Z][a-z]{2,}\b"
)
"""A word for a person, a possessive, or what may be a name."""
_WITNESS = re.compile(rf"\b(?:the |an? )?(?:{PERSON}) (?:saw|reported|reports|noticed|observed|heard) ", re.IGNORECASE)
"""An operator who reported a collision was not in it."""
_NAME_HIT = re.compile(
    r"\b((?i:hit|struck|bumped|knocked|ran|drove|rolled|backed|crashed|pinched|pinned|crushed|squashed|kicked|clipped"
    r"|touched|caught|fell|landed|stepped|collided)(?: into| over| on| onto| with)?) [A-Z][a-z]+\b(?! ?[A-Z\d])"
)
"""The encoder knows few names, so it reads 'ran over Ivan' as 'ran over a person'. 'Hit Rack 4' stays."""
_DENIAL_TAIL = frozenset({"was", "were", "not", "been", "needed", "required", "reported"})
_LONG_SENTENCE_WORDS = 16
_MIN_PART_WORDS = 5
"""A shorter part that speaks of nobody, such as 'it was oily', is only read with the rest."""
_MIN_PROSE_WORDS = 3
"""A cell or a sentence with fewer words says too little to be read alone."""
_MAX_WORDS_AFTER_DENIAL = 2


def report_text(report: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """Return what a person wrote of an incident: its description, or else a type that is no mode."""
    if report["evidence"]:
        return ""  # A detector's sentence is no report.
    free_type = "" if report["type"] in vocabulary.all_modes else (report["type"] or "").replace("_", " ")
    return str(report["description"] or free_type or other_prose(report, vocabulary))[:MAX_TEXT_CHARACTERS]


def other_prose(report: Mapping[str, Any], vocabulary: Vocabulary) -> str:
    """Return the sentences in a report's other columns."""
    cells = evidence_in(report["details"], vocabulary).split("; ")
    return "; ".join(cell for cell in cells if _is_prose(cell))[:MAX_TEXT_CHARACTERS]


def without_denials(text: str, vocabulary: Vocabulary) -> str:
    """Return the text without its witnesses, and without the clauses that only say what did not happen."""
    text = _NAME_HIT.sub(r"\1 a person", _WITNESS.sub("", text))
    sentences = []
    for sentence in _SENTENCE_END.split(text):
        clauses = [clause for clause in _CLAUSE_START.split(sentence) if not _is_denial(clause, vocabulary)]
        sentences.append("".join(clauses).lstrip(",: "))
    return " ".join(sentence for sentence in sentences if _WORD.search(sentence))


def passages(text: str) -> list[str]:
    """Return the whole text, its sentences, and the clauses of the long ones. Only one of them may tell of harm."""
    parts = []
    for sentence in _SENTENCE_END.split(text):
        parts.append(sentence)
        if len(sentence.split()) > _LONG_SENTENCE_WORDS:
            parts += [clause.lstrip(",: ") for clause in _CLAUSE_START.split(sentence)]
    telling = [part for part in parts if len(part.split()) >= _MIN_PART_WORDS or mentions_person(part)]
    return list(dict.fromkeys([text, *filter(_is_prose, telling)])) if text else []


def says_nobody_was_hurt(text: str, vocabulary: Vocabulary) -> bool:
    """Return whether the text denies an injury in so many words."""
    matches = vocabulary.severity_phrases.find(text)
    return any(match.denied and match.words.startswith(("injur", "hurt")) for match in matches)


def mentions_person(text: str) -> bool:
    """Return whether the text seems to speak of somebody."""
    return bool(_PERSON.search(text))


def _is_prose(text: str) -> bool:
    return len(_WORD.findall(text)) >= _MIN_PROSE_WORDS


def _is_denial(clause: str, vocabulary: Vocabulary) -> bool:
    """Return whether the clause denies each phrase that it has, and does not go on to something else."""
    matches = vocabulary.mode_phrases.find(clause) + vocabulary.severity_phrases.find(clause)
    if not matches:
        return bool(_ALL_IS_WELL.fullmatch(clause))
    denied_words = {word for match in matches for word in match.words.split()}
    words = [word for word in _WORD.findall(clause.lower()) if word not in _DENIAL_TAIL]
    last_words = words[-_MAX_WORDS_AFTER_DENIAL - 1 :]
    return all(match.denied for match in matches) and not denied_words.isdisjoint(last_words)
