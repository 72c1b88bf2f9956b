"""Learn the failure modes from example sentences, and score reports against them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from simgate.fleet.triage.encoder import SentenceEncoder

INJURY = "injury"
"""The label of the built-in examples of harm in which the robot had no part. It is no failure mode."""
_HARM_LABELS = ("person_contact", INJURY)
_SHARPNESS = 2.0
_SPELLING_WEIGHT = 0.3
_BUILT_IN_RIDGE = 0.3
_TEAM_RIDGE = 0.05
"""The fit keeps closer to a team's own examples than to the built-in ones."""

_Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Example:
    """A sentence whose failure mode is known."""

    text: str
    label: str
    source: str | None = None
    """Where a team's example comes from, such as 'triage.yaml'. It is None for a built-in one."""


@dataclass(frozen=True)
class Scores:
    """How well a text fits each label. A score is no probability: about 1 is a perfect fit, and 0 is none."""

    by_label: dict[str, float]
    harm: float
    nearest_by_label: dict[str, Example]
    nearest_harm: Example


def built_in_examples() -> list[Example]:
    """Return the examples that come with simgate."""
    document = tomllib.loads(resources.files(__package__).joinpath("examples.toml").read_text(encoding="utf-8"))
    return [Example(text, label) for label, texts in document.items() for text in texts]


class Learner:
    """Kernel ridge regression on the examples, one label against the rest.

    Two sentences are alike by their embeddings and, less so, by their runs of letters, which survive a typo.
    """

    def __init__(self, encoder: SentenceEncoder, team_examples: Sequence[Example]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        built_in = built_in_examples()
        self._encoder = encoder
        self._examples = [*built_in, *team_examples]
        texts = [example.text for example in self._examples]
        self._speller = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        self._speller.fit(texts[: len(built_in)])
        self._embeddings = encoder.encode(texts)
        self._spellings = self._speller.transform(texts)

        labels = np.array([example.label for example in self._examples])
        self._members = {str(label): np.flatnonzero(labels == label) for label in np.unique(labels)}
        ridge = [_TEAM_RIDGE if example.source else _BUILT_IN_RIDGE for example in self._examples]
        kernel = self._similarities(texts) + np.diag(ridge)
        self._weights = np.linalg.solve(kernel, (labels[:, None] == list(self._members)).astype(float))

        # Harm is learnt from the built-in examples alone, so that no label can teach it to overlook any.
        is_harm = np.isin(labels[: len(built_in)], _HARM_LABELS)
        self._harm_members = np.flatnonzero(is_harm)
        self._harm_weights = np.linalg.solve(kernel[: len(built_in), : len(built_in)], is_harm.astype(float))

    def score(self, texts: Sequence[str]) -> list[Scores]:
        """Return the scores of one or more texts."""
        scores = []
        for row in self._similarities(texts):
            scores.append(
                Scores(
                    by_label=dict(zip(self._members, (row @ self._weights).tolist(), strict=True)),
                    harm=float(row[: len(self._harm_weights)] @ self._harm_weights),
                    nearest_by_label={label: self._nearest(row, members) for label, members in self._members.items()},
                    nearest_harm=self._nearest(row, self._harm_members),
                )
            )
        return scores

    def _nearest(self, similarities: _Matrix, members: NDArray[np.intp]) -> Example:
        return self._examples[int(members[similarities[members].argmax()])]

    def _similarities(self, texts: Sequence[str]) -> _Matrix:
        """Return the kernel, with a row for each text and a column for each example."""
        cosines = self._encoder.encode(texts).astype(float) @ self._embeddings.T
        spellings = (self._speller.transform(texts) @ self._spellings.T).toarray()
        return np.asarray(np.exp(_SHARPNESS * (cosines - 1)) + _SPELLING_WEIGHT * spellings)
