"""Compile an environment's MuJoCo model once for all the slots of a batch. That is most of what making one costs."""

import copy
import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_COMPILERS = ("from_xml_path", "from_xml_string")


class CompiledModels:
    """The models that one task's environments have compiled as they were made."""

    def __init__(self) -> None:
        self._models: dict[str, tuple[object, Any]] = {}
        """By compiler: what it was last given, and the model that it made of that."""
        self.compile_s = 0.0
        """The CPU time that compiling has taken so far."""

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Inside the block, answer a request for a model that has been compiled before with a copy of it."""
        if "mujoco" not in sys.modules:
            yield
            return
        model_class = sys.modules["mujoco"].MjModel
        originals = {name: vars(model_class)[name] for name in _COMPILERS}
        try:
            for name in _COMPILERS:
                compiler = functools.partial(self._compile, name, getattr(model_class, name))
                setattr(model_class, name, staticmethod(compiler))
            yield
        finally:
            for name, original in originals.items():
                setattr(model_class, name, original)

    def _compile(self, name: str, compiler: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != 1:  # It brings assets of its own.
            return compiler(*arguments, **keywords)
        [source] = arguments
        is_file = name == "from_xml_path" and Path(source).is_file()
        key = (source, Path(source).read_bytes() if is_file else b"")
        if name not in self._models or self._models[name][0] != key:
            started_s = time.process_time()
            self._models[name] = (key, compiler(source))
            self.compile_s += time.process_time() - started_s
        return copy.copy(self._models[name][1])
