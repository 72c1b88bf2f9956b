"""Read the texts that the faults `instruction_wording` and `instruction_swapped` choose among.

The instructions of other tasks are copied in, so a stored suite contains every text and needs no other task's file.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from simgate.errors import InputError, suggest
from simgate.faults.instruction import ARROW, PLACEHOLDER, InstructionSwapped, InstructionWording, says_the_same
from simgate.system.text import count
from simgate.tasks.registry import Specs, select_specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import KeyProblem, Keys, as_list

WORDINGS = "wordings"
TASKS = "tasks"

_MAX_QUOTED = 2
_TEXTS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}, "minItems": 1}]}
_WORDINGS_SCHEMA = {
    "anyOf": [_TEXTS, {"type": "object", "additionalProperties": _TEXTS}],
    "description": "Texts, each as likely. A scenario of many tasks can list them by task",
}
SCHEMAS: dict[str, dict[str, Any]] = {
    InstructionWording.name: {WORDINGS: _WORDINGS_SCHEMA},
    InstructionSwapped.name: {
        WORDINGS: _WORDINGS_SCHEMA,
        TASKS: _TEXTS | {"description": "The tasks whose instructions to use: names, bindings or glob patterns"},
    },
}
"""By fault: the JSON Schema of the keys that give its texts."""


def parse_wordings(keys: Keys, name: str, entry: Mapping[str, Any], task: TaskSpec, tasks: Specs) -> tuple[str, ...]:
    """Return the texts that an entry of the fault `name` gives, sorted and without repeats."""
    if entry.keys().isdisjoint(SCHEMAS[name]):
        raise KeyProblem(keys, f"it needs {' or '.join(f'`{key}`' for key in SCHEMAS[name])}.")
    texts = _listed_texts([*keys, WORDINGS], entry[WORDINGS], task) if WORDINGS in entry else []
    if name == InstructionWording.name:
        for text in texts:
            _check_rewording([*keys, WORDINGS], text, task)
        return tuple(sorted(set(texts)))

    if TASKS in entry:
        try:
            selectors: Any = as_list(entry[TASKS])
            others = select_specs(tasks, [str(selector) for selector in selectors])
            texts += [text for other in others for text in other.wordings]
        except InputError as error:
            raise KeyProblem([*keys, TASKS], str(error)) from error
    different = {text for text in texts if not any(says_the_same(text, own) for own in task.wordings)}
    if not different:
        raise KeyProblem(keys, f"it gives no text that differs from the instruction of {task.name}. List one.")
    return tuple(sorted(different))


def _listed_texts(keys: Keys, written: object, task: TaskSpec) -> list[str]:
    """Return the texts of a list, or the task's own from a mapping of lists."""
    if isinstance(written, dict):
        if task.name not in written:
            hint = suggest(task.name, map(str, written))
            raise KeyProblem(
                keys, f"it lists none for the task {task.name}. {hint} Quote a text with a colon or brace."
            )
        written = written[task.name]
    texts: Any = as_list(written)
    for text in texts or [""]:  # An empty list is refused too.
        if not isinstance(text, str) or not text.strip():
            raise KeyProblem(
                keys, f"found {text!r:.60}, and each wording is a text that is not blank. Put it in quotes."
            )
    return list(texts)


def _check_rewording(keys: Keys, text: str, task: TaskSpec) -> None:
    old, arrow, new = text.partition(ARROW)
    if arrow and (not old.strip() or ARROW in new):
        raise KeyProblem(keys, f"write '{text}' as 'OLD{ARROW}NEW', with one phrase on each side.")
    if task.instruction_signal and not arrow and PLACEHOLDER not in text:
        raise KeyProblem(
            keys,
            f"the environment gives each episode its own instruction, so '{text}' may ask for something else. "
            f"Write 'OLD{ARROW}NEW', or put {PLACEHOLDER} into the text.",
        )


def describe_wordings(texts: Iterable[str]) -> str:
    """Quote a few texts, or else count them."""
    quoted = [f"'{text}'" for text in texts]
    return " or ".join(quoted) if len(quoted) <= _MAX_QUOTED else count(len(quoted), "wording")
