"""Find phrases in free text, in any form of their words, and tell which are denied."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import snowballstemmer

from simgate.system.text import slug

LONGEST = 20_000
"""The characters of one text that are read."""
_SLACK = 3
"""The other words that may stand among those of a phrase."""
_CLAUSES = re.compile(r"[.;!?,\n|()]+(?!\d)|\s-\s|\b(?:but|however|although|though|then|because|after|when|while|so)\b")
_FILLER = {"a", "an", "the", "any", "of", "was", "were", "is", "be", "been", "to", "with", "sign", "signs", "its", "s"}
_APART = {
    "and",
    "reported",
    "reports",
    "saw",
    "noticed",
    "observed",
    "heard",
    "found",
    "logged",
    "cleared",
    "confirmed",
}
"""They part the words of a phrase: an operator who reported a collision was not in it."""
_DENIED_AFTER = re.compile(
    r"(?:(?:was|were|is|has|have|been|did|does|could|be) )*(?:(?:no|none|free)$|free |avoided|prevented|averted"
    r"|ruled out|(?:not|never) (?:been |be )?(?:occur|happen|observ|seen|detect|found|report|confirm|trigger))"
)
_BODY_PART = re.compile(
    r"\b(?:(?!(?:robot|cobot|arm|gripper|humanoid|it)'s)\w+'s|his|her|my) (?:left |right )?"
    r"(?:hand|finger|thumb|wrist|arm|forearm|elbow|shoulder|head|face|eye|neck|chest|back|leg|knee|ankle|foot|feet|toe)s?\b"
)
_PRESSED = re.compile(
    r"\b(?:hit|struck|touched|bumped)(?= (?:\w+ ){0,2}(?:e.?stop|emergency|button|switch|reset|pendant))"
)
_UNAVOIDED = re.compile(r"\b(?:not|never|failed to|unable to|cannot) (?:\w+ )?(?:avoid|prevent)\w*|\bnot only\b")


@dataclass(frozen=True)
class PhraseMatch:
    label: str
    words: str
    """As the text has them."""
    size: int
    denied: bool


@functools.cache
def _stemmer(language: str) -> Any:
    return snowballstemmer.stemmer(language)


@functools.lru_cache(maxsize=1 << 16)
def _stems(word: str, languages: tuple[str, ...]) -> frozenset[str]:
    """A stemmer needs the accents, and people leave them out."""
    if word.isdigit():
        return frozenset([word])
    return frozenset(slug(_stemmer(language).stemWord(word)) for language in languages) | {slug(word)}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


class Phrases:
    def __init__(
        self, phrases: Iterable[tuple[str, str, str]], negations: Iterable[str], languages: Iterable[str]
    ) -> None:
        """Each phrase comes after its label and its language. Of two that fit equally, the earlier is found."""
        self._languages = tuple(dict.fromkeys(languages))
        self._negations = frozenset(slug(word) for word in negations)
        self._phrases = [
            (label, [frozenset().union(*(_stems(word, (language,)) for word in slot.split("|"))) for slot in slots])
            for label, language, phrase in phrases
            if (slots := re.findall(r"(?:[^\W_]|\|)+", phrase.lower()))
        ]
        self._phrases.sort(key=lambda phrase: -len(phrase[1]))
        self._by_first_word: dict[str, list[int]] = {}
        for number, (_, stems) in enumerate(self._phrases):
            for stem in stems[0]:
                self._by_first_word.setdefault(stem, []).append(number)

    def find(self, text: str) -> list[PhraseMatch]:
        """Longer phrases go first, and a word serves once: 'dropped frames' is no dropped part."""
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:LONGEST]).lower().replace("\u2019", "'")
        text = _UNAVOIDED.sub(
            " ", re.sub(r"n't\b", " not", text).replace("no one", "nobody").replace("no-one", "nobody")
        )
        text = text.replace("contact person", "contact")
        text = _PRESSED.sub("pressed", _BODY_PART.sub("bodypart", re.sub(r"\?\s*(?=(no|none)\b)", " ", text)))
        return [hit for clause in _CLAUSES.split(text) if clause.strip() for hit in self._in_clause(_words(clause))]

    def _in_clause(self, words: list[str]) -> Iterator[PhraseMatch]:
        stems = [_stems(word, self._languages) for word in words]
        free, present = set(range(len(words))), frozenset().union(*stems)
        for number in sorted({number for stem in present for number in self._by_first_word.get(stem, ())}):
            label, slots = self._phrases[number]
            if any(slot.isdisjoint(present) for slot in slots):
                continue
            for anchor in [index for index in sorted(free) if not stems[index].isdisjoint(slots[0])]:
                places = _gathered(anchor, slots, stems, words, free, self._negations)
                if places:
                    free -= set(places)
                    said = " ".join(words[min(places) : max(places) + 1]).replace("bodypart", "someone's body")
                    yield PhraseMatch(label, said, len(slots), self._denied(words, places))

    def _denied(self, words: list[str], places: list[int]) -> bool:
        def denies(index: int) -> bool:
            return index not in places and not self._negations.isdisjoint(_stems(words[index], self._languages))

        if any(map(denies, range(min(places), max(places)))) or _DENIED_AFTER.match(" ".join(words[max(places) + 1 :])):
            return True
        between = 0
        for index in range(min(places) - 1, -1, -1):
            if denies(index):
                return True
            # 'No collision or injury' denies both, and 'did not stop and hit it' only the first.
            between = 0 if words[index] in ("or", "nor") else between + (words[index] not in _FILLER)
            if between > 1 or words[index] == "and":
                return False
        return False


def _gathered(
    anchor: int,
    slots: list[frozenset[str]],
    stems: list[frozenset[str]],
    words: list[str],
    free: set[int],
    negations: frozenset[str],
) -> list[int]:
    """The places of a phrase's words around its first, in any order."""
    places = [anchor] if anchor in free else []
    for slot in slots[1:]:
        reach = range(anchor - _SLACK - len(slots) + 1, anchor + _SLACK + len(slots))
        near = [index for index in reach if index in free and index not in places and not stems[index].isdisjoint(slot)]
        if not near or not places:
            return []
        places.append(min(near, key=lambda index: abs(index - anchor)))
    if not places:
        return []
    among = [words[index] for index in range(min(places), max(places)) if index not in places]
    others = [word for word in among if word not in _FILLER]
    # 'Not detected' is a phrase, and 'not a fault of detection' is not.
    tight = any(words[index] in negations | {"over", "out", "go"} for index in places)
    return [] if len(others) > (0 if tight else 1) or not _APART.isdisjoint(among) else places


def listed(phrases: Mapping[Any, str]) -> Iterator[tuple[str, str, str]]:
    return ((label, "english", phrase) for label, text in phrases.items() for phrase in text.split(","))
