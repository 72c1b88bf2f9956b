"""Make a new workspace from the project's own dvc.yaml, params.yaml and example."""

import logging
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from simgate.errors import InputError, SimgateError, suggest
from simgate.workspace.pipeline.template import template_folder, write_pipeline

BENCHMARKS = ("metaworld", "gymnasium-robotics", "robosuite", "pusht", "aloha")
"""The examples that bind a public benchmark."""
EXAMPLES = ("ur3", "peg", "aisle", *BENCHMARKS)
_FOLDERS = ("scenarios", "checkpoints", "inbox")
_VISION = "vision"
"""The example's policies that use images. They need OpenGL, so they wait beside its checkpoints until asked for."""
_HAZARDS = "hazards.yaml"
_TASKS = "tasks"
_PARAMS = "params.yaml"
_HASHED_PATTERNS = (
    *("decisions/**", "fleet/**", "imported/**", "ledger/**", "checkpoints/**", "inbox/**", "scenarios/**", "tasks/**"),
    *("proposals/**", "expansions/**", "robots/**", "mappings/**", "datasets/**", "plugins/**", "expectations/**"),
    "risks/**",
    *("params.yaml", "dvc.yaml", "hazards.yaml", "waivers.yaml", "triage.yaml"),
)
_GITIGNORE = """\
# The episode store, databases and logs of this machine.
/.simgate/
# DVC keeps these.
/results/
/evidence/
__pycache__/
"""


def create_workspace(root: Path, empty: bool, example: str = "ur3") -> None:
    """Make a workspace in `root`, with one of the examples in it unless it is `empty`. Nothing is overwritten."""
    if example not in EXAMPLES:
        raise InputError(f"There is no example '{example}'. {suggest(example, EXAMPLES)}")
    source = None if empty else _example_folder(example)
    _refuse_to_overwrite(root, source)
    if not shutil.which("git"):
        raise SimgateError("A workspace is a git repository, and git is not installed.")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{root} cannot be made: {error.strerror}.") from error

    _start_repositories(root)
    if source:
        _copy_example(source, root)
    for name in _FOLDERS:
        if empty or not (root / name).is_dir():
            (root / name).mkdir(exist_ok=True)
            (root / name / ".gitkeep").touch()
    _append(root / ".gitignore", _GITIGNORE)
    _append(root / ".gitattributes", _gitattributes())
    _write_params(root, names_checkpoints=example == "ur3" and not empty)
    if source and (source / _PARAMS).is_file():
        _override_params(root / _PARAMS, source / _PARAMS)
    write_pipeline(root)


def _example_folder(example: str) -> Path:
    examples = template_folder() / "examples"
    return examples / "bindings" / example if example in BENCHMARKS else examples / example


def _refuse_to_overwrite(root: Path, example: Path | None) -> None:
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name a folder.")
    names = ["dvc.yaml", "params.yaml"]
    if example:
        names += [*_FOLDERS, _VISION, _HAZARDS]
    if example and (example / _TASKS).is_dir():
        names.append(_TASKS)
    for name in names:
        if (root / name).exists():
            raise InputError(f"{root} already holds {name}, and init overwrites nothing. Name another folder.")


def _start_repositories(root: Path) -> None:
    """Make the folder a git and a DVC repository, where it is not one yet, and switch DVC's reporting off."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    if not (root / ".git").exists():
        git = subprocess.run(["git", "init", "--quiet"], cwd=root, capture_output=True, text=True, check=False)
        if git.returncode:
            raise SimgateError(f"git init failed in {root}: {git.stderr.strip()}")
    repo = Repo(str(root)) if (root / ".dvc").is_dir() else Repo.init(str(root))
    with repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)


def _copy_example(example: Path, root: Path) -> None:
    bytecode = shutil.ignore_patterns("__pycache__")
    for name in (*_FOLDERS, _VISION, _TASKS):
        if (example / name).is_dir():
            shutil.copytree(example / name, root / name, copy_function=shutil.copyfile, ignore=bytecode)
    if (example / _HAZARDS).is_file():
        shutil.copyfile(example / _HAZARDS, root / _HAZARDS)


def _gitattributes() -> str:
    rules = "".join(f"/{pattern} -text\n" for pattern in _HASHED_PATTERNS)
    return f"# These are hashed, so git must not change their line ends.\n{rules}"


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        if file.tell():
            file.write("\n")
        file.write(text)


def _write_params(root: Path, names_checkpoints: bool) -> None:
    """Write the project's params.yaml, whose paths, candidate and baseline are those of the UR3 example."""
    params = (template_folder() / "params.yaml").read_text(encoding="utf-8")
    params = params.replace("examples/ur3/", "")
    if not names_checkpoints:
        params = re.sub(r"(?m)^(candidate|baseline): (\S+)", _blank_value, params)
    (root / "params.yaml").write_text(params, encoding="utf-8")


def _override_params(params: Path, overrides: Path) -> None:
    """Write an example's own settings into params.yaml, and keep that file's comments."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    settings = yaml.load(params)
    _merge(settings, YAML().load(overrides))
    yaml.dump(settings, params)


def _merge(settings: Any, overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        if key not in settings:
            settings.insert(0, key, value)  # At the end it would follow the blank line.
        elif isinstance(value, Mapping) and isinstance(settings[key], dict):
            _merge(settings[key], value)
        else:
            settings[key] = value


def _blank_value(setting: re.Match[str]) -> str:
    """Replace a setting's value with spaces, so that the comment after it stays in its column."""
    key, value = setting.groups()
    return f"{key}: " + " " * len(value)
