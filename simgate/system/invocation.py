"""What `simgate run` tells its stages. A stage may be a command of its own, so it travels in the environment."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

_VARIABLE = "SIMGATE_INVOCATION"


@dataclass(frozen=True)
class Invocation:
    """The options of the command that started the pipeline, and the files through which a stage reports back."""

    candidate: str | None = None
    engine: str | None = None
    error_file: str | None = None
    """Where a stage leaves its error. DVC passes on neither a message nor an exit status."""
    notes_file: str | None = None
    """Where a stage leaves a copy of what it prints, for Prefect's log."""

    @classmethod
    def current(cls) -> "Invocation":
        """Return the invocation that this stage runs under. Outside `simgate run` it has no options."""
        return cls(**json.loads(os.environ.get(_VARIABLE, "{}")))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Make this the current invocation, in this process and in those that it starts."""
        os.environ[_VARIABLE] = json.dumps(asdict(self))
        try:
            yield
        finally:
            del os.environ[_VARIABLE]
