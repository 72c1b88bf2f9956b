"""pyproject.toml lists every package that simgate ships or imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.paths import PROJECT


def test_the_wheel_is_told_of_every_package():
    listed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(PROJECT).parts) for path in PROJECT.glob("simgate/**/__init__.py")}
    assert len(found) > 20 and found <= set(listed)


def test_each_package_that_is_imported_is_declared_and_dvc_has_a_ceiling():
    def plain(requirement):
        return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())

    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    declared = {
        plain(entry): entry
        for entries in (project["dependencies"], *project["optional-dependencies"].values())
        for entry in entries
    }
    imported = set()
    for path in (path for folder in ("simgate", "flows", "stages") for path in (PROJECT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    packages = packages_distributions()
    # torch is the team's own, in the interpreter that runs a TorchScript policy or Isaac Lab. So is lerobot, with
    # the client of the Hub that it brings.
    others = imported - sys.stdlib_module_names - {"simgate", "torch", "lerobot", "huggingface_hub"}
    others -= {path.stem for path in PROJECT.glob("simgate/conformance/bench-files/*.py")}  # They import each other.
    assert {name for name in others if declared.keys().isdisjoint(map(plain, packages[name]))} == set()
    assert all("<" in declared[name] for name in ("dvc", "dvc-data", "dvc-objects"))
