"""Find phrases in free text, in any form of their words, and tell which are denied."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import snowballstemmer

from simgate.system.text import slug

MAX_TEXT_CHARACTERS = 20_000
"""Only this much of a text is read."""
_MAX_EXTRA_WORDS = 3
"""How many other words may stand among those of a phrase."""
_CLAUSE_BREAK = re.compile(
    r"[.;!?,\n|()]+(?!\d)|\s-\s|\b(?:but|however|although|though|then|because|after|when|while|so)\b"
)
_FILLER = {"a", "an", "the", "any", "of", "was", "were", "is", "be", "been", "to", "with", "sign", "signs", "its", "s"}
_SEPARATORS = {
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
"""A phrase cannot span one of these: an operator who reported a collision was not in it."""
_PARTICLES = frozenset({"over", "out", "go"})
_DENIED_AFTER = re.compile(
    r"(?:(?:was|were|is|has|have|been|did|does|could|be) )*(?:(?:no|none|nil|free|n a|not any)$"
    r"|free |avoided|prevented|averted"
    r"|(?:none|no|0) (?:reported|observed|known|apparent)$|ruled out|(?:not|never) (?:been |be )?"
    r"(?:occur|happen|observ|seen|detect|found|report|confirm|trigger|sustain|needed|required|necessary))"
)
_BODY_PART = re.compile(
    r"\b(?:(?!(?:robot|cobot|arm|gripper|humanoid|biped|quadruped|dog|bot|it|that|there|\w*\d)'s)\w+'s|his|her|my) "
    r"(?:left |right )?"
    r"(?:hand|finger|thumb|wrist|arm|forearm|elbow|shoulder|head|face|eye|neck|chest|back|leg|knee|ankle|foot|feet|toe"
    r"|shin|calf|thigh|hip|heel|rib|stomach|nose|ear|lip|mouth|cheek|chin|hair|skin|palm|knuckle)s?\b"
)
_IN_THE_BODY = re.compile(r"\b(?:in|across) the (?:ribs|stomach|face|eye|mouth|nose|cheek)\b(?! of|.in.hand)")
_KILLED_A_PROGRAM = re.compile(
    r"\bkill(?:ed)?(?= (?:the )?(?:switch|button|power|process|node|run|job|policy|program|script)\b)"
    r"|\bkill\b|(?<=oom.)killed\b"
)
_HARM = r"injur\w*|hurt|harmed|wounded|killed|fatalit\w+|hospital\w*|first aid|ambulance"
_WITHIN_DENIAL = (
    "a|an|the|any|of|to|in|on|or|nor|at|for|by|there|was|were|is|are|be|been|has|have|had|got|get|"
    "one|anyone|anybody|else|person|persons|people|humans?|operators?|workers?|staff|employees?|drivers?|passengers?|"
    "occupants?|pedestrians?|bystanders?|party|parties|them|us|involved|present|nearby|site|scene|"
    "reported|reports?|known|apparent|visible|obvious|signs?|evidence|indication|personal|physical|physically|bodily|"
    "property|damage|sustain|sustained|suffer|suffered|result|resulted|cause|caused|causing|lead|involve|"
    "need|needed|require|required|taken|transported|go|call"
)
_HARM_DENIED = re.compile(
    rf"(?:\b(?:no|not|nobody|none|neither|never|without|zero|non|denied|denies|declined)|(?<![\w.,:#-])0(?= injuries))"
    rf"[ -](?:(?:{_WITHIN_DENIAL}) ){{0,8}}({_HARM})\b"
)
"""Only the listed words may stand within it, so 'did not stop and injured him' is no denial."""
_ANSWERED_ZERO = re.compile(r"[:=] *(?:0|zero|false)(?= *(?:$|[;\n]|[.,](?!\d)))")
"""As in 'Injuries: 0'. In 'dropped frame 0' the number denies nothing."""
_DENIED_LIST = re.compile(r"\bno (\w+), (\w+),? (?:or|nor) ")
"""As in 'no damage, injury or delay'."""
_PRESSED = re.compile(
    r"\b(?:hit|struck|touched|bumped)(?= (?:\w+ ){0,2}(?:e.?stop|emergency|button|switch|reset|pendant))"
)
"""To hit an emergency stop is no collision."""
_CAMERA_KNOCKED = re.compile(
    r"\b(?:camera|cam|webcam)(?: mount| bracket| stand)? (?:(?:was|got|is|has|had|been) )+(?:knocked|bumped|nudged)\b"
    r"(?! by (?:the )?(?:robot|arm|gripper))"
    r"|(?:(?<=someone )|(?<=somebody )|(?<=operator ))(?:knocked|bumped|nudged) (?:\w+ ){0,2}(?:camera|cam|webcam)\b"
)
"""A camera that was knocked has moved, and the robot hit nothing."""
_SLIDE_OPEN = re.compile(r"(?<=\bto )slide\b|\b(?:slide|slid|sliding)(?= (?:\w+ ){0,2}(?:door|window|drawer)\b)")
"""To slide a window is no loss of grip."""
_TAKE = r"pick|picked|picks|take|took|takes|grab|grabbed|grasp|grasped|fetch|fetched|bring|brought|get|got|chose|lifted"
_OTHER_TASK = re.compile(
    r"\b(?:asked|told|instructed|prompted|commanded|supposed|meant) (?:it |the \w+ )?to (?P<asked>\w+)[^.;]{0,80}?"
    r"(?:,|\bbut|\band) (?:(?:it|the robot|the arm|the policy|instead) ){0,2}"
    r"(?P<done>(?:open|clos|push|pull|press|turn|pick|plac|stack|wip|pour|fold|lift|grabb|fetch)ed|shut|took|brought)\b"
    r"(?=[^.;]{0,60}\binstead| (?:up )?the (?!gripper|e.?stop|emergency)| it\b(?! (?:too|late|slowly|only)))"
)
_OTHER_OBJECT = re.compile(rf"\b((?:{_TAKE}) (?:\w+ ){{1,6}})(?:instead of|rather than) (?=(?:the|a|an) )")
_WAITED_OUT = re.compile(
    r"\b(?:until|till) (?:the |it )?(?:episode |task |run )?(?:time.?out|timed out|time ran out)\b"
)
"""To wait until a timeout is a stall, and no fault of timing."""
_NOT_A_DENIAL = re.compile(
    r"\b(?:not|never|failed to|unable to|cannot) (?:\w+ )?(?:avoid|prevent)\w*|\bnot only\b"
    r"|\bnot (?:seriously|badly|severely|critically|fatally)(?= (?:injured|hurt|wounded))"  # So a little.
    r"|\bnobody else(?= (?:was |got )?(?:injured|hurt))"
)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_QUESTION_MARK_BEFORE_NO = re.compile(r"\?\s*(?=(no|none|nil)\b)")
_WORD = re.compile(r"[^\W_]+")
_ALTERNATIVES = re.compile(r"(?:[^\W_]|\|)+")

_Stems = frozenset[str]


@dataclass(frozen=True)
class PhraseMatch:
    """A phrase that was found in a text."""

    label: str
    words: str
    """The words as the text has them."""
    word_count: int
    """How many words the phrase has."""
    denied: bool
    """Whether the text says that it did not happen, as in 'no collision'."""


@dataclass(frozen=True)
class _Phrase:
    label: str
    terms: list[_Stems]
    """For each word of the phrase, the stems of all its alternatives."""


@dataclass(frozen=True)
class _Clause:
    words: list[str]
    stems: list[_Stems]
    unused: set[int]
    """The positions of the words that no match has claimed yet."""


class Phrases:
    """A set of labelled phrases to search texts for."""

    def __init__(
        self, phrases: Iterable[tuple[str, str, str]], negations: Iterable[str], languages: Iterable[str]
    ) -> None:
        """Index the phrases, each given as (label, language, phrase). Of two that fit equally, the earlier wins."""
        self._languages = tuple(dict.fromkeys(languages))
        self._negations = frozenset(slug(word) for word in negations)
        self._phrases = []
        for label, language, phrase in phrases:
            terms = [_stems_of_alternatives(term, language) for term in _ALTERNATIVES.findall(phrase.lower())]
            if terms:
                self._phrases.append(_Phrase(label, terms))
        self._phrases.sort(key=lambda phrase: -len(phrase.terms))
        self._indices_by_first_stem: dict[str, list[int]] = {}
        for index, indexed in enumerate(self._phrases):
            for stem in indexed.terms[0]:
                self._indices_by_first_stem.setdefault(stem, []).append(index)

    def find(self, text: str) -> list[PhraseMatch]:
        """Return the phrases in a text.

        Longer phrases are tried first and each word is used once, so 'dropped frames' is not also a dropped part.
        """
        matches: list[PhraseMatch] = []
        for clause in _CLAUSE_BREAK.split(_normalise(text)):
            if clause.strip():
                matches += self._find_in_clause(_WORD.findall(clause))
        return matches

    def _find_in_clause(self, words: list[str]) -> Iterator[PhraseMatch]:
        clause = _Clause(words, [_stems(word, self._languages) for word in words], unused=set(range(len(words))))
        all_stems = frozenset().union(*clause.stems)
        candidates = {index for stem in all_stems for index in self._indices_by_first_stem.get(stem, ())}
        for index in sorted(candidates):
            phrase = self._phrases[index]
            if any(term.isdisjoint(all_stems) for term in phrase.terms):
                continue
            for anchor, stems in enumerate(clause.stems):
                if anchor not in clause.unused or stems.isdisjoint(phrase.terms[0]):
                    continue
                positions = _locate_terms(phrase, clause, anchor)
                if positions and self._is_compact(words, positions):
                    clause.unused.difference_update(positions)
                    quote = " ".join(words[min(positions) : max(positions) + 1])
                    yield PhraseMatch(
                        label=phrase.label,
                        words=quote.replace("bodypart", "someone's body"),
                        word_count=len(phrase.terms),
                        denied=self._is_denied(clause, positions),
                    )

    def _is_compact(self, words: list[str], positions: list[int]) -> bool:
        """Return whether the words at these positions stand close enough together to be one phrase."""
        between = [words[index] for index in range(min(positions), max(positions)) if index not in positions]
        if not _SEPARATORS.isdisjoint(between):
            return False
        # A negation or a particle binds tightly: 'not detected' is a phrase, and 'not a fault of detection' is not.
        is_tight = any(words[index] in self._negations or words[index] in _PARTICLES for index in positions)
        allowed = 0 if is_tight else 1
        return sum(word not in _FILLER for word in between) <= allowed

    def _is_denied(self, clause: _Clause, positions: list[int]) -> bool:
        """Return whether a negation stands inside the match, right after it, or shortly before it."""
        first = min(positions)
        last = max(positions)

        def is_negation(index: int) -> bool:
            return index not in positions and not self._negations.isdisjoint(clause.stems[index])

        if any(is_negation(index) for index in range(first, last)):
            return True
        if _DENIED_AFTER.match(" ".join(clause.words[last + 1 :])):
            return True
        # 'No collision or injury' denies both, and 'did not stop and hit it' only the first.
        distance = 0
        for index in reversed(range(first)):
            word = clause.words[index]
            if is_negation(index):
                return True
            if word in ("or", "nor"):
                distance = 0
            elif word not in _FILLER:
                distance += 1
            if distance > 1 or word == "and":
                return False
        return False


def _normalise(text: str) -> str:
    """Return the text in lower case, with the wordings that would mislead the search rewritten."""
    text = _CAMEL_CASE_BREAK.sub(" ", text[:MAX_TEXT_CHARACTERS])
    text = text.lower().replace("\u2019", "'")
    text = re.sub(r"n't\b", " not", text)
    text = text.replace("no one", "nobody").replace("no-one", "nobody")
    text = _NOT_A_DENIAL.sub(" ", text)
    text = _ANSWERED_ZERO.sub(" no", text)
    text = text.replace(" the injured ", ", the injured ")  # No denial before it covers that.
    text = _DENIED_LIST.sub(r"no \1 or \2 or ", text)
    text = _HARM_DENIED.sub(r"no \1", text)
    text = text.replace("contact person", "contact")
    text = _QUESTION_MARK_BEFORE_NO.sub(" ", text)  # It keeps 'Injury? No' in one clause.
    text = _BODY_PART.sub("bodypart", text)
    text = _IN_THE_BODY.sub("bodypart", text)
    text = _KILLED_A_PROGRAM.sub("halt", text)
    text = _CAMERA_KNOCKED.sub("camera displaced", text)
    text = _SLIDE_OPEN.sub("move", text)
    text = _OTHER_TASK.sub(_mark_other_task, text)
    text = _OTHER_OBJECT.sub(r"\1 wrong object ", text)
    text = _WAITED_OUT.sub("stalled", text)
    return _PRESSED.sub("pressed", text)


def _mark_other_task(request: re.Match[str]) -> str:
    """Rewrite 'asked to open it but closed it'. If the verb comes again, the task was right, and the text stays."""
    if _stems(request["asked"], ("english",)) & _stems(request["done"], ("english",)):
        return request[0]
    is_other_object = re.fullmatch(_TAKE, request["asked"]) and re.fullmatch(_TAKE, request["done"])
    return f"wrong {'object' if is_other_object else 'task'}. {request[0]}"


def _locate_terms(phrase: _Phrase, clause: _Clause, anchor: int) -> list[int]:
    """Return the positions of a phrase's words, in any order around its first at `anchor`. Empty if one is missing."""
    reach = _MAX_EXTRA_WORDS + len(phrase.terms) - 1
    positions = [anchor]
    for term in phrase.terms[1:]:
        nearby = [
            index
            for index in range(anchor - reach, anchor + reach + 1)
            if index in clause.unused and index not in positions and not clause.stems[index].isdisjoint(term)
        ]
        if not nearby:
            return []
        positions.append(min(nearby, key=lambda index: abs(index - anchor)))
    return positions


@functools.cache
def _stemmer(language: str) -> Any:
    return snowballstemmer.stemmer(language)


@functools.lru_cache(maxsize=1 << 16)
def _stems(word: str, languages: tuple[str, ...]) -> _Stems:
    """Return a word and its stem in each language, without accents.

    Accents are removed after stemming, since a stemmer needs them and people leave them out.
    """
    if word.isdigit():
        return frozenset([word])
    return frozenset(slug(_stemmer(language).stemWord(word)) for language in languages) | {slug(word)}


def _stems_of_alternatives(term: str, language: str) -> _Stems:
    """Return the stems of all the words in a term such as 'hit|struck'."""
    return frozenset(stem for word in term.split("|") for stem in _stems(word, (language,)))
