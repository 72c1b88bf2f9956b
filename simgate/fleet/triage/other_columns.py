"""Pick out what a report's other columns say about its incident. A header is a question, and no evidence by itself."""

import re

from simgate.fleet.triage.vocabulary import Vocabulary

_DENIAL = re.compile(
    r"\W*(0+([.,]0*)?$|(no|not|none|non|nil|nobody|without|zero|false|negative|ok|safe|uninjured|unhurt|unharmed"
    r"|unknown|unk|undetermined|unspecified|n/?a|tbd|pdo|property damage|near miss)\b)",
    re.IGNORECASE,
)
"""How an answer begins that does not affirm the harm which its header asks about."""
_OPTION_CODE = re.compile(r"[ _][A-Z]([ _]\d)?$")
"""A box such as 'Lighting A' is one of a form's choices, and its header does not say which."""


def evidence_in(details: str | None, vocabulary: Vocabulary) -> str:
    """Return the words of `details` that triage should read.

    `details` has parts such as 'Lighting: Normal', of which only the answer counts. The header counts too where the two
    together tell of harm, as in 'Injury: Minor' and not in 'Injury: None'. A part with no answer is a ticked box.
    """
    parts = []
    for part in (details or "").split("; "):
        _, separator, answer = part.partition(": ")
        tells_of_harm = not _DENIAL.match(answer) and names_harm(part, vocabulary)
        is_ticked_box = not separator and not _OPTION_CODE.search(part)
        parts.append(part if tells_of_harm or is_ticked_box else answer)
    return "; ".join(parts)


def names_harm(text: str, vocabulary: Vocabulary) -> bool:
    """Return whether a text has a word that would make a report severe."""
    return any(match.label == "severe" for match in vocabulary.severity_phrases.find(text.replace("_", " ")))
