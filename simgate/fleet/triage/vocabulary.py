"""simgate's words, with those that a workspace adds in triage.yaml."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args

import snowballstemmer
from pydantic import AfterValidator, model_validator

from simgate.errors import suggest
from simgate.fleet.mapping import Texts
from simgate.fleet.triage.modes import CAUSES, MODES, NEGATIONS, SEVERITY_WORDS, Category, IncidentMode, Severity
from simgate.fleet.triage.reading import Phrases, listed
from simgate.system.text import slug
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem


class CustomMode(Document):
    category: Category
    severity: Severity = "moderate"


class Vocabulary(Document):
    format: Literal[1] = 1
    language: Annotated[str, AfterValidator(slug)] = "english"
    modes: dict[str, CustomMode] = {}  # noqa: RUF012 (pydantic copies defaults)
    words: dict[str, Texts] = {}  # noqa: RUF012
    """By mode, category or severity."""
    negations: Texts = ()

    @model_validator(mode="after")
    def _names_known_things(self) -> "Vocabulary":
        if self.language not in snowballstemmer.algorithms():
            raise KeyProblem(["language"], f"unknown language. {suggest(self.language, snowballstemmer.algorithms())}")
        known = {*MODES, *self.modes, *get_args(Category), *get_args(Severity)}
        for name in self.words.keys() - known:
            raise KeyProblem(["words", name], f"it is no mode, category or severity. {suggest(name, known)}")
        return self

    @cached_property
    def all_modes(self) -> dict[str, IncidentMode]:
        return MODES | {name: IncidentMode(own.category, own.severity, "") for name, own in self.modes.items()}

    @cached_property
    def mode_phrases(self) -> Phrases:
        own = {name: name.replace("_", " ") for name in self.modes}
        return self._phrases(own | {name: mode.phrases for name, mode in MODES.items()})

    @cached_property
    def cause_phrases(self) -> Phrases:
        return self._phrases({str(name): text for name, text in CAUSES.items()})

    @cached_property
    def severity_phrases(self) -> Phrases:
        return self._phrases({str(name): text for name, text in SEVERITY_WORDS.items()})

    def _phrases(self, built_in: dict[str, str]) -> Phrases:
        own = [
            (name, self.language, phrase) for name, found in self.words.items() if name in built_in for phrase in found
        ]
        negations = [*NEGATIONS.split(), *self.negations]
        return Phrases([*own, *listed(built_in)], negations, ("english", self.language))


def load_vocabulary(path: Path) -> Vocabulary:
    return documents.load(path, Vocabulary) if path.is_file() else Vocabulary()
