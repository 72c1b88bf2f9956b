"""Make a new workspace from the project's own dvc.yaml, params.yaml and example."""

import logging
import re
import shutil
import subprocess
from pathlib import Path

from simgate.errors import InputError, SimgateError, suggest
from simgate.workspace.pipeline.template import hand_out, template_folder

EXAMPLES = ("ur3", "peg", "aisle")
_FOLDERS = ("scenarios", "checkpoints", "inbox")
_VISION, _HAZARDS = "vision", "hazards.yaml"
_HASHED = (
    *("decisions/**", "fleet/**", "imported/**", "ledger/**", "checkpoints/**", "inbox/**", "scenarios/**", "tasks/**"),
    *("proposals/**", "expansions/**", "robots/**", "mappings/**", "datasets/**", "plugins/**"),
    *("params.yaml", "dvc.yaml", "hazards.yaml", "waivers.yaml", "triage.yaml"),
)
_AS_THEY_ARE = "# These are hashed, so git must not change their line ends.\n" + "".join(
    f"/{pattern} -text\n" for pattern in _HASHED
)
_IGNORED = (
    "# The episode store, databases and logs of this machine.\n/.simgate/\n# "
    "DVC keeps these.\n/results/\n/evidence/\n__pycache__/\n"
)


def create_workspace(root: Path, empty: bool, example: str = "ur3") -> None:
    if example not in EXAMPLES:
        raise InputError(f"There is no example '{example}'. {suggest(example, EXAMPLES)}")
    source = template_folder() / "examples" / example
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name a folder.")
    if taken := [
        name
        for name in ("dvc.yaml", "params.yaml", *(() if empty else (*_FOLDERS, _VISION, _HAZARDS)))
        if (root / name).exists()
    ]:
        raise InputError(f"{root} already holds {taken[0]}, and init overwrites nothing. Name another folder.")
    if not shutil.which("git"):
        raise SimgateError("A workspace is a git repository, and git is not installed.")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{root} cannot be made: {error.strerror}.") from error
    _start_repositories(root)
    # A policy that looks needs OpenGL, so it waits beside the example until it is asked for.
    for name in (*_FOLDERS, _VISION):
        if not empty and (source / name).is_dir():
            shutil.copytree(
                source / name, root / name, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("__pycache__")
            )
        elif name != _VISION:
            (root / name).mkdir(exist_ok=True)
            (root / name / ".gitkeep").touch()
    if not empty:
        shutil.copyfile(source / _HAZARDS, root / _HAZARDS)
    for name, lines in ((".gitignore", _IGNORED), (".gitattributes", _AS_THEY_ARE)):
        with (root / name).open("a", encoding="utf-8") as file:
            file.write(f"\n{lines}" if file.tell() else lines)
    params = (template_folder() / "params.yaml").read_text(encoding="utf-8").replace("examples/ur3/", "")
    if empty or example != "ur3":
        params = re.sub(r"(?m)^(candidate|baseline): (\S+)", lambda found: f"{found[1]}: {' ' * len(found[2])}", params)
    (root / "params.yaml").write_text(params, encoding="utf-8")
    hand_out(root)


def _start_repositories(root: Path) -> None:
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    if not (root / ".git").exists():
        made = subprocess.run(["git", "init", "--quiet"], cwd=root, capture_output=True, text=True, check=False)
        if made.returncode:
            raise SimgateError(f"git init failed in {root}: {made.stderr.strip()}")
    with (Repo if (root / ".dvc").is_dir() else Repo.init)(str(root)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
