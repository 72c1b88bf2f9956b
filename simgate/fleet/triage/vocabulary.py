"""The words that triage knows: the built-in ones, and those that a workspace adds in triage.yaml."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args

import snowballstemmer
from pydantic import AfterValidator, StringConstraints, model_validator

from simgate.errors import suggest
from simgate.fleet.mapping import Texts
from simgate.fleet.triage.modes import CAUSES, MODES, NEGATIONS, SEVERITY_WORDS, Category, IncidentMode, Severity
from simgate.fleet.triage.phrases import Phrases
from simgate.system.text import slug
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem


class CustomMode(Document):
    """A failure mode that a workspace adds."""

    category: Category
    severity: Severity = "moderate"


class MeaningSettings(Document):
    """The sentence encoder that triage by meaning uses."""

    model: Annotated[str, StringConstraints(min_length=1)]
    """A folder, relative to the workspace, or a name on the Hugging Face hub."""
    sha256: str | None = None
    """The hash that the model must have, as `incidents show` gives it."""


class Vocabulary(Document):
    """A workspace's triage.yaml. With no arguments, it is the built-in vocabulary."""

    format: Literal[1] = 1
    language: Annotated[str, AfterValidator(slug)] = "english"
    modes: dict[str, CustomMode] = {}  # noqa: RUF012 (pydantic copies defaults)
    words: dict[str, Texts] = {}  # noqa: RUF012
    """Custom phrases, by the mode, category or severity that they report."""
    negations: Texts = ()
    meaning: MeaningSettings | None = None
    """Turns triage by meaning on."""
    examples: dict[str, Texts] = {}  # noqa: RUF012
    """Sentences for triage by meaning to learn from, by their mode."""

    @model_validator(mode="after")
    def _check_names(self) -> "Vocabulary":
        if self.language not in snowballstemmer.algorithms():
            raise KeyProblem(["language"], f"unknown language. {suggest(self.language, snowballstemmer.algorithms())}")
        known = {*MODES, *self.modes, *get_args(Category), *get_args(Severity)}
        for name in self.words.keys() - known:
            raise KeyProblem(["words", name], f"it is no mode, category or severity. {suggest(name, known)}")
        for name in self.examples.keys() - self.all_modes.keys():
            raise KeyProblem(["examples", name], f"it is no mode. {suggest(name, self.all_modes)}")
        return self

    @cached_property
    def all_modes(self) -> dict[str, IncidentMode]:
        """The built-in failure modes, followed by the custom ones."""
        custom = {name: IncidentMode(mode.category, mode.severity, phrases="") for name, mode in self.modes.items()}
        return MODES | custom

    @cached_property
    def mode_phrases(self) -> Phrases:
        """The phrases that report a failure mode. A custom mode's name is one of its phrases."""
        custom = {name: name.replace("_", " ") for name in self.modes}
        built_in = {name: mode.phrases for name, mode in MODES.items()}
        return self._build_phrases(custom | built_in)

    @cached_property
    def cause_phrases(self) -> Phrases:
        """The phrases that report a cause, labelled by gap category."""
        return self._build_phrases({str(name): text for name, text in CAUSES.items()})

    @cached_property
    def severity_phrases(self) -> Phrases:
        """The phrases that report a severity."""
        return self._build_phrases({str(name): text for name, text in SEVERITY_WORDS.items()})

    def _build_phrases(self, english_by_label: dict[str, str]) -> Phrases:
        """Combine comma-separated English phrases with the custom ones of the same labels, which come first."""
        phrases = []
        for label, custom_phrases in self.words.items():
            if label in english_by_label:
                phrases += [(label, self.language, phrase) for phrase in custom_phrases]
        for label, text in english_by_label.items():
            phrases += [(label, "english", phrase) for phrase in text.split(",")]
        negations = [*NEGATIONS.split(), *self.negations]
        return Phrases(phrases, negations, languages=("english", self.language))


def load_vocabulary(path: Path) -> Vocabulary:
    """Read a triage.yaml, or return the built-in vocabulary if there is none."""
    return documents.load(path, Vocabulary) if path.is_file() else Vocabulary()
