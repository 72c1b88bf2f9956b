"""Triage by meaning: a second opinion on the word rules, which may change a mode and may only raise a severity."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from simgate.fleet.triage.cache import cached_answers
from simgate.fleet.triage.encoder import SentenceEncoder
from simgate.fleet.triage.learner import INJURY, Example, Learner, Scores, built_in_examples
from simgate.fleet.triage.modes import UNCLASSIFIED
from simgate.fleet.triage.rules import Triage, severity_rank, triage
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.fleet.triage.wording import (
    mentions_person,
    other_prose,
    passages,
    report_text,
    says_nobody_was_hurt,
    without_denials,
)
from simgate.system.hashing import hash_value

VERSION = 1
"""Raise this when the same model and examples would read a report differently. Cached readings then lapse."""
MIN_SCORE = 0.18
"""It abstains unless the best mode has this score."""
HARM_SCORE = 0.25
HARM_SCORE_WITH_PERSON = 0.15
"""From these scores on, a passage may tell of harm. They are low, since a miss costs more than a false alarm."""
HARM_SCORE_IF_DENIED = 0.4
"""It takes more to doubt a report which says that nobody was hurt."""
_WORDS_BONUS = 0.15
"""What is added to the score of the mode that the word rules chose."""
_MAX_LABELS = 3000
"""It learns from this many of the latest labels, since the cost of the fit grows with their cube."""
_MAX_QUOTED_CHARACTERS = 100
_BUILT_IN = Vocabulary()

_Report = Mapping[str, Any]
_Question = tuple[str, str, str]
"""A report's text, the prose in its other columns, and its mode by the word rules."""


@dataclass(frozen=True)
class _Reading:
    mode: str | None
    """None if it abstains."""
    reason: str
    harm: str | None
    """Why the report may tell of harm to a person, if it may."""


_READING = TypeAdapter(_Reading)


class MeaningTriage:
    """Triages reports with one encoder, one vocabulary, and the reports that a team has labelled."""

    def __init__(self, encoder: SentenceEncoder, vocabulary: Vocabulary, labelled: Sequence[Example] = ()) -> None:
        self._encoder = encoder
        self._vocabulary = vocabulary
        self._team_examples = [*_examples_in(vocabulary), *labelled]

    def revise(
        self, reports: Sequence[_Report], by_words: Sequence[Triage], labelled_modes: Sequence[str | None]
    ) -> list[Triage]:
        """Return each report's triage, given that of the word rules and any mode that a person gave it."""
        questions = [
            (report_text(report, self._vocabulary), other_prose(report, self._vocabulary), words.mode)
            for report, words in zip(reports, by_words, strict=True)
        ]
        examples = [astuple(example) for example in (*built_in_examples(), *self._team_examples)]
        version = hash_value([VERSION, self._encoder.sha256, examples, self._vocabulary.model_dump(mode="json")])
        answers = cached_answers(self._encoder.cache, "reading", version, questions, self._read)

        results = []
        for report, words, labelled_mode, answer in zip(reports, by_words, labelled_modes, answers, strict=True):
            reading = _READING.validate_json(answer)
            result = replace(words, why=dict(words.why))
            if not labelled_mode and not words.mode_is_stated and reading.reason:
                self._revise_mode(result, report, reading)
            self._raise_severity(result, report, reading)
            if reading.reason or reading.harm:
                result.why["read by"] = f"{self._encoder.name}, whose hash is {self._encoder.sha256}"
            results.append(result)
        return results

    def _revise_mode(self, result: Triage, report: _Report, reading: _Reading) -> None:
        if reading.mode is None:
            result.why["meaning"] = reading.reason
        elif reading.mode == result.mode:
            result.why["mode"] = reading.reason
        elif self._must_keep(result.mode, reading.mode, report):
            result.why["meaning"] = f"it would be {reading.mode}, but the words come first"
        else:
            in_new_mode = triage(report, self._vocabulary, reading.mode)
            result.why["mode"] = reading.reason
            result.why["category"] = in_new_mode.why["category"]
            result.why["severity"] = f"the words alone give {result.mode}, and {result.why['severity']}"
            result.mode = reading.mode
            result.category = in_new_mode.category

    def _must_keep(self, word_mode: str, new_mode: str, report: _Report) -> bool:
        """Return whether the words' mode is a severe one, or comes from the team's own words."""
        if self._vocabulary.all_modes[word_mode].severity == "severe":
            return (word_mode, new_mode) != ("person_contact", "near_miss")  # It stays severe all the same.
        return bool(self._vocabulary.words) and triage(report, _BUILT_IN).mode != word_mode

    def _raise_severity(self, result: Triage, report: _Report, reading: _Reading) -> None:
        """Raise it to severe for harm, whatever the report's rating. With no rating, raise it to what its mode has."""
        usual = self._vocabulary.all_modes.get(result.mode, self._vocabulary.all_modes[UNCLASSIFIED]).severity
        if result.severity == "severe":
            return
        if reading.harm or result.sounds_severe:
            result.severity = "severe"
            result.why["severity"] = reading.harm or "its words tell of harm, though its report rates it lower"
        elif not report["severity"] and severity_rank(usual) > severity_rank(result.severity):
            result.severity = usual
            result.why["severity"] = f"that is usual for {result.mode}"

    @cached_property
    def _learner(self) -> Learner:
        examples = [replace(example, text=self._affirmed(example.text)) for example in self._team_examples]
        return Learner(self._encoder, [example for example in examples if example.text])

    def _affirmed(self, text: str) -> str:
        return without_denials(text, self._vocabulary)

    def _read(self, questions: Sequence[_Question]) -> list[bytes]:
        texts = [self._affirmed(text) for text, _, _ in questions]
        all_passages = [
            passages(text) + passages(self._affirmed(prose))
            for text, (_, prose, _) in zip(texts, questions, strict=True)
        ]
        distinct = list(dict.fromkeys(passage for group in all_passages for passage in group))
        scores = dict(zip(distinct, self._learner.score(distinct), strict=True)) if distinct else {}

        answers = []
        for text, group, (written, prose, word_mode) in zip(texts, all_passages, questions, strict=True):
            mode, reason = _choose_mode(scores[text], word_mode) if text else (None, "")
            is_denied = says_nobody_was_hurt(f"{written}. {prose}", self._vocabulary)
            harm = _harm_in({passage: scores[passage] for passage in group}, is_denied)
            if mode == "person_contact":
                harm = harm or f"it may tell of harm to a person: {reason}"
            answers.append(_READING.dump_json(_Reading(mode, reason, harm)))
        return answers


def labelled_examples(reports: Sequence[_Report], modes: Mapping[str, str], vocabulary: Vocabulary) -> list[Example]:
    """Return an example for each distinct text that a person gave a mode. `modes` is by incident, oldest first."""
    reports_by_id = {report["id"]: report for report in reports}
    examples = {}
    for incident, mode in modes.items():
        text = report_text(reports_by_id[incident], vocabulary) if incident in reports_by_id else ""
        if text and mode in vocabulary.all_modes:
            examples[text] = Example(text, mode, f"the label of {incident}")
    return list(examples.values())[-_MAX_LABELS:]


def _examples_in(vocabulary: Vocabulary) -> list[Example]:
    """Return the examples of triage.yaml. A custom mode's name and its words are examples too."""
    examples = [Example(text, mode, "triage.yaml") for mode, texts in vocabulary.examples.items() for text in texts]
    for mode in vocabulary.modes:
        texts = [mode.replace("_", " "), *vocabulary.words.get(mode, ())]
        examples += [Example(text.replace("|", " "), mode, "triage.yaml") for text in texts]
    return examples


def _choose_mode(scores: Scores, word_mode: str) -> tuple[str | None, str]:
    """Return the mode, or None if it is unsure, and the reason."""
    if scores.same_as:
        return scores.same_as.label, f"in meaning it is nearest to {_quote(scores.same_as)}"
    by_label = dict(scores.by_label)
    if word_mode not in by_label:
        return None, f"it abstains, since it has no examples of {word_mode}"
    if word_mode != UNCLASSIFIED:
        by_label[word_mode] += _WORDS_BONUS
    best = max(by_label, key=lambda label: by_label[label])
    if by_label[best] < MIN_SCORE:
        return None, "it abstains, since the text is like no mode's examples"
    reason = f"in meaning it is nearest to {_quote(scores.nearest_by_label[best])} (score {by_label[best]:.2f})"
    return UNCLASSIFIED if best == INJURY else best, reason


def _harm_in(scores_by_passage: Mapping[str, Scores], is_denied: bool) -> str | None:
    """Return why one of a report's passages may tell of harm to a person, or None."""

    def threshold(passage: str) -> float:
        if is_denied:
            return HARM_SCORE_IF_DENIED
        return HARM_SCORE_WITH_PERSON if mentions_person(passage) else HARM_SCORE

    alarming = [scores for passage, scores in scores_by_passage.items() if scores.harm >= threshold(passage)]
    if not alarming:
        return None
    gravest = max(alarming, key=lambda scores: scores.harm)
    return f"it may tell of harm to a person, like {_quote(gravest.nearest_harm)} (score {gravest.harm:.2f})"


def _quote(example: Example) -> str:
    quote = f"'{example.text[:_MAX_QUOTED_CHARACTERS]}'"
    return f"{quote}, from {example.source}" if example.source else quote
