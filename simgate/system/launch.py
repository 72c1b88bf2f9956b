"""Run one of simgate's modules in any interpreter, which need not have simgate installed.

Usage: python launch.py MODULE PIPE, where the module's `serve` takes each line of stdin and the pipe to answer on.

Only simgate's own folders become importable, so the interpreter keeps its own NumPy, torch and Isaac Lab.
"""

import gc
import importlib.util
import os
import sys
from pathlib import Path


def _import_package(name: str, folder: Path) -> None:
    """Import a folder as a package, without putting the folder around it on `sys.path`."""
    spec = importlib.util.spec_from_file_location(
        name, folder / "__init__.py", submodule_search_locations=[str(folder)]
    )
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def main() -> None:
    """Import the module that the command line names, and have it serve each question until stdin closes."""
    gc.set_threshold(50_000)
    script_folder = Path(__file__).resolve().parent
    package = script_folder.parent
    sys.path[:] = [place for place in sys.path if Path(place).resolve() != script_folder]
    if sys.version_info < (3, 11):  # noqa: UP036 (the interpreter may be a team's)
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}, and simgate's worker needs 3.11 or later.")
    _import_package("simgate", package)
    if not (package / "isaac_tasks").is_dir():  # In a checkout it lies beside the package.
        sys.modules["simgate"].__path__.append(str(package.parent))
    module, pipe = sys.argv[1:]
    del sys.argv[1:]  # Isaac Sim and Hydra would read them.
    os.set_inheritable(int(pipe), False)
    questions = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A team's code must not read them, nor wait for them.
    with os.fdopen(int(pipe), "w", buffering=1) as answers:
        served = importlib.import_module(module)
        try:
            for question in questions:
                served.serve(question, answers)
        finally:
            if hasattr(served, "close"):
                served.close()
    gc.freeze()  # The process exits sooner without a last collection.


if __name__ == "__main__":
    main()
