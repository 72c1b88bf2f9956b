"""Describe many tasks of one kind, and import what they share only once.

Each task is opened in a fork of this process. So it sees only the modules that it would import by itself, and its
description is the same whichever tasks are described with it.
"""

import json
import os
import pkgutil
import signal
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from simgate.engines.catalogue import ENGINES
from simgate.engines.dependencies import find_dependencies
from simgate.engines.describe import describe_task
from simgate.engines.global_generators import BUILD_SEED, seeded_globals
from simgate.engines.task_code import import_modules
from simgate.system.cores import usable_cores
from simgate.tasks.source import TaskSource

_MOST_SECONDS = 120
"""A library that starts threads when it is imported may hang in a fork."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Write the description of each task that opens to NAME.json, in the folder that the question names."""
    fields = json.loads(question)
    sources = [TaskSource(**source) for source in fields["tasks"]]
    folder = Path(fields["folder"])
    try:
        pkgutil.resolve_name(ENGINES["mujoco" if sources[0].is_batched else sources[0].kind].opener)
        find_dependencies(sources[0], assets=())  # The forks inherit the hashes of all that is imported so far.
    except Exception:
        traceback.print_exc()
    else:
        by_imports = defaultdict(list)
        for source in sources:
            by_imports[source.folder, *source.binding.get("modules", ())].append(source)
        _run_in_forks([partial(_describe_group, group, folder) for group in by_imports.values()], at_once=1)
    answers.write("{}\n")


def _describe_group(sources: Sequence[TaskSource], folder: Path) -> None:
    """Describe tasks that import the same modules."""
    with seeded_globals(BUILD_SEED):
        import_modules(sources[0])
    find_dependencies(sources[0], assets=())
    _run_in_forks([partial(_describe, source, folder) for source in sources], at_once=usable_cores())


def _describe(source: TaskSource, folder: Path) -> None:
    signal.alarm(_MOST_SECONDS)
    unfinished = folder / f"{source.name}.partial"
    unfinished.write_text(json.dumps(describe_task(source).encode()))
    unfinished.rename(unfinished.with_suffix(".json"))


def _run_in_forks(jobs: Iterable[Callable[[], None]], at_once: int) -> None:
    """Run each job in a fork. Once a signal has ended one, start no more."""
    running: list[int] = []
    for job in jobs:
        if len(running) == at_once:
            _, status = os.waitpid(running.pop(0), 0)
            if os.WIFSIGNALED(status):
                break
        running.append(_fork(job))
    for pid in running:
        os.waitpid(pid, 0)


def _fork(job: Callable[[], None]) -> int:
    sys.stdout.flush()
    pid = os.fork()
    if pid:
        return pid
    try:
        job()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(0)
