"""Have many workspace tasks described at once, which spares each a process and its imports."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.terminal import underway
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import WorkspaceFolder


def describe_together(workspace: WorkspaceFolder, tasks: Iterable[WorkspaceTask]) -> None:
    """Cache the descriptions that are missing, with one process for the tasks of each interpreter and kind.

    This raises nothing. A task that does not open here is opened alone once it is needed, and then says why it fails.
    Isaac Lab's are left to that too, since a process that has used a GPU cannot be forked.
    """
    groups: dict[tuple[str | None, str], list[WorkspaceTask]] = defaultdict(list)
    for task in tasks:
        with suppress(InputError):
            if task.kind not in ("imported", "isaaclab") and not task.is_described:
                groups[task.python, task.kind].append(task)

    for (python, _), group in groups.items():
        if len(group) == 1:
            continue
        with tempfile.TemporaryDirectory() as scratch, underway(f"opening {len(group)} tasks"):
            question = {"tasks": [task.source for task in group], "folder": scratch}
            with suppress(InputError):
                interpreter.ask(python, "simgate.engines.describe_many", question, workspace.log("tasks"))
            for task in group:
                answer = Path(scratch) / f"{task.name}.json"
                if answer.is_file():
                    task.cache_description(answer.read_bytes())
