"""Learn the failure modes from example sentences, and score reports against them."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simgate.fleet.triage.encoder import SentenceEncoder
from simgate.fleet.triage.modes import MODES

INJURY = "injury"
"""The label of the built-in examples of harm in which the robot had no part. It is no failure mode."""
_HARM_LABELS = ("person_contact", INJURY)
_SHARPNESS = 2.0
_SPELLING_WEIGHT = 0.3
_RIDGE = 0.3
_LABEL_RIDGE = 1.0
"""A team's example of a built-in mode is fitted more loosely, since a real report has much that is beside the point."""
_SAME_MEANING = 0.75
"""A text whose cosine to a team's example is at least this takes that example's mode."""
_NEAR_CUSTOM_MODE = 0.4
"""A team's own mode has too few examples to win the fit. It wins with the nearest example, from this cosine on."""
_THINGS = (
    "cup mug bottle box carton plate bowl spoon knife towel cloth apple fruit block cube peg bolt screwdriver laptop "
    "book drawer door shelf table pallet cart conveyor bin AMR humanoid quadruped robot arm wrist elbow knee hip "
    "kitchen warehouse aisle water toy bracket tray gripper camera sensor lidar encoder joint motor battery cable "
    "tote part base wheel policy fixture rack floor"
)
"""An embedding says more of which things a report names than of what happened to them, so these are played down."""
_THINGS_DAMPING = 8.0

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
    same_as: Example | None
    """The team's example that decides the mode, if there is one."""


class _Similarities(NamedTuple):
    """Each matrix has a row for each text and a column for each example."""

    of_events: _Matrix
    """The kernel with the things played down, for modes."""
    of_wholes: _Matrix
    """The kernel as it is, for harm, where it matters who was hit."""
    event_cosines: _Matrix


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
        self._embeddings = encoder.encode(texts).astype(float)
        self._spellings = self._speller.transform(texts)
        self._damping = _damping_of_things(encoder)
        self._first_of_team = len(built_in)
        similarities = self._compare(texts)

        labels = np.array([example.label for example in self._examples])
        self._members = {str(label): np.flatnonzero(labels == label) for label in np.unique(labels)}
        ridge = [_LABEL_RIDGE if example.source and example.label in MODES else _RIDGE for example in self._examples]
        targets = (labels[:, None] == list(self._members)).astype(float)
        self._weights = np.linalg.solve(similarities.of_events + np.diag(ridge), targets)

        # Harm is learnt from the built-in examples alone, so that no label can teach it to overlook any.
        is_harm = np.isin(labels[: len(built_in)], _HARM_LABELS)
        self._harm_members = np.flatnonzero(is_harm)
        harm_kernel = similarities.of_wholes[: len(built_in), : len(built_in)] + _RIDGE * np.eye(len(built_in))
        self._harm_weights = np.linalg.solve(harm_kernel, is_harm.astype(float))

    def score(self, texts: Sequence[str]) -> list[Scores]:
        """Return the scores of one or more texts."""
        similarities = self._compare(texts)
        scores = []
        for event, whole, cosines in zip(*similarities, strict=True):
            scores.append(
                Scores(
                    by_label=dict(zip(self._members, (event @ self._weights).tolist(), strict=True)),
                    harm=float(whole[: self._first_of_team] @ self._harm_weights),
                    nearest_by_label={label: self._nearest(event, members) for label, members in self._members.items()},
                    nearest_harm=self._nearest(whole, self._harm_members),
                    same_as=self._deciding_example(cosines),
                )
            )
        return scores

    def _deciding_example(self, cosines: _Matrix) -> Example | None:
        """Return the team's example that is so near to a text that it decides the mode, if there is one."""
        same = self._first_of_team + np.flatnonzero(cosines[self._first_of_team :] >= _SAME_MEANING)
        if len(same):
            return self._nearest(cosines, same)
        nearest = self._examples[int(cosines.argmax())]
        is_custom = nearest.source is not None and nearest.label not in MODES
        return nearest if is_custom and cosines.max() >= _NEAR_CUSTOM_MODE else None

    def _nearest(self, similarities: _Matrix, members: NDArray[np.intp]) -> Example:
        return self._examples[int(members[similarities[members].argmax()])]

    def _compare(self, texts: Sequence[str]) -> _Similarities:
        embeddings = self._encoder.encode(texts).astype(float)
        spellings = _SPELLING_WEIGHT * (self._speller.transform(texts) @ self._spellings.T).toarray()
        whole_cosines = embeddings @ self._embeddings.T
        event_cosines = self._damped(embeddings) @ self._damped(self._embeddings).T
        return _Similarities(
            of_events=np.exp(_SHARPNESS * (event_cosines - 1)) + spellings,
            of_wholes=np.exp(_SHARPNESS * (whole_cosines - 1)) + spellings,
            event_cosines=event_cosines,
        )

    def _damped(self, embeddings: _Matrix) -> _Matrix:
        damped = embeddings @ self._damping
        return np.asarray(damped / np.linalg.norm(damped, axis=1, keepdims=True))


def _damping_of_things(encoder: SentenceEncoder) -> _Matrix:
    """Return the matrix that shrinks the directions in which sentences differ when only their noun does."""
    embeddings = encoder.encode([f"It was the {thing}" for thing in _THINGS.split()]).astype(float)
    deviations = embeddings - embeddings.mean(axis=0)
    variances, directions = np.linalg.eigh(deviations.T @ deviations)
    return np.asarray(directions / np.sqrt(1 + _THINGS_DAMPING * variances))
