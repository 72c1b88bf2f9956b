"""Faults on the instruction: other wordings, errors of typing and of speech recognition, and the listening probes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.faults.base import Category, Fault, Quantity
from simgate.faults.text_errors import mishear, mistype
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

PLACEHOLDER = "{instruction}"
"""In a wording, this stands for the task's own instruction."""
ARROW = " -> "
"""A wording `OLD -> NEW` replaces a phrase of the task's own instruction."""


class InstructionFault(Fault, ABC):
    """A fault that changes what a policy is told, on any task that has an instruction. Success is judged as before."""

    category: ClassVar[Category] = "content"
    keeps_meaning: ClassVar[bool] = False
    """Whether the changed text still asks for the same thing. Only then may it label an episode of a dataset."""

    @staticmethod
    @abstractmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        """Return the changed text, or None if the fault finds nothing in it to act on.

        `wording` is the one that the episode drew, for a built-in fault that lists some. `rng` starts anew at each
        call, so that an episode gets the same errors whenever the same text comes.
        """


@register_fault
class InstructionWording(InstructionFault):
    """The task is asked for in other words, drawn from the list `wordings`.

    A wording is a whole text. In it, `{instruction}` stands for the task's own. `OLD -> NEW` replaces one phrase.
    """

    name = "instruction_wording"
    version = Version(1)
    keeps_meaning = True
    quantities: ClassVar = {}

    @staticmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        old, arrow, new = wording.partition(ARROW)
        if not arrow:
            return wording.replace(PLACEHOLDER, text)
        replaced, count = re.subn(rf"(?i)(?<!\w){re.escape(old)}(?!\w)", lambda _: new, text)
        return replaced if count else None


@register_fault
class InstructionSwapped(InstructionFault):
    """The policy is told to do something else: one of `wordings`, or the instruction of one of the other `tasks`.

    It is a probe of whether the policy listens, so its scenario has no thresholds.
    """

    name = "instruction_swapped"
    version = Version(1)
    quantities: ClassVar = {}

    @staticmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        return None if says_the_same(text, wording) else wording


@register_fault
class InstructionEmpty(InstructionFault):
    """The policy is told nothing: its instruction is an empty text.

    It is a probe of whether the policy listens, so its scenario has no thresholds.
    """

    name = "instruction_empty"
    version = Version(1)
    quantities: ClassVar = {}

    @staticmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        return ""


@register_fault
class InstructionMisheard(InstructionFault):
    """The instruction comes from a speech recogniser: in small letters, with no punctuation, and with wrong words.

    A wrong word is one that sounds alike in English, has another ending, is lost, or follows a stray filler.
    """

    name = "instruction_misheard"
    version = Version(1)
    keeps_meaning = True
    quantities: ClassVar = {
        "share": Quantity("The chance that a word is wrong, which is the word error rate", 0.0, 1.0)
    }

    @staticmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        return mishear(text, values["share"], rng)


@register_fault
class InstructionTypos(InstructionFault):
    """The instruction has typing errors: a neighbouring key, or a letter that is lost, doubled or out of order."""

    name = "instruction_typos"
    version = Version(1)
    keeps_meaning = True
    quantities: ClassVar = {"share": Quantity("The chance that a letter is mistyped", 0.0, 0.5)}

    @staticmethod
    def apply(text: str, values: Mapping[str, float], wording: str, rng: np.random.Generator) -> str | None:
        return mistype(text, values["share"], rng)


WITH_WORDINGS = (InstructionWording.name, InstructionSwapped.name)
"""The faults whose options are texts."""
LISTENING_PROBES = (InstructionEmpty.name, InstructionSwapped.name)
"""The faults under which a good policy is meant to fail."""


def says_the_same(first: str, second: str) -> bool:
    """Return whether two texts differ only in case, spacing and punctuation."""
    return re.findall(r"\w+", first.casefold()) == re.findall(r"\w+", second.casefold())
