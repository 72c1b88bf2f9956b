"""simgate builds an environment once, from requirements in pip's format."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.errors import InputError
from simgate.system.environments import Environment, environments_folder
from simgate.system.requirements import Requirements
from tests.support.wheels import write_wheel
from tests.support.workspaces import write_files


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Provide a function that makes an environment whose packages come from a folder of wheels."""
    monkeypatch.setenv("SIMGATE_ENVIRONMENTS", str(tmp_path / "built"))
    write_wheel(tmp_path / "wheels", "arm", "1.0", requires=["gears"])
    write_wheel(tmp_path / "wheels", "gears", "1.0")
    write_wheel(tmp_path / "wheels", "gears", "2.0")
    return lambda *lines: Environment(Requirements.read(["--no-index", "--find-links wheels", *lines], tmp_path))


def imported_version(python, module):
    command = [python, "-c", f"import {module}; print({module}.VERSION, end='')"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_two_callers_at_once_get_one_build_and_a_killed_build_leaves_nothing_behind(environment, tmp_path, capsys):
    arm = environment("arm")
    leftover = arm.folder.with_suffix(".partial-killed")
    write_files(leftover, {"bin/python": "half"})
    with ThreadPoolExecutor(2) as threads:
        pythons = set(threads.map(arm.python, [tmp_path / "log"] * 2))
    assert capsys.readouterr().err.count("Installing") == 1
    assert imported_version(pythons.pop(), "gears") == "2.0"
    assert arm.versions() == {"arm": "1.0", "gears": "2.0"}
    assert list(environments_folder().glob("*/")) == [arm.folder]


def test_pins_rebuild_the_versions_of_a_record_and_add_no_package(environment, tmp_path):
    pinned = replace(environment("arm"), pins={"gears": "1.0", "unneeded": "3.0"})
    pinned.python(tmp_path / "log")
    assert pinned.versions() == {"arm": "1.0", "gears": "1.0"}
    assert not environment("arm").is_built


def test_a_failed_install_gives_the_cause_and_leaves_no_environment(environment, tmp_path):
    with pytest.raises(InputError, match=r"(?s)could not be installed.*gears==3.0"):
        environment("arm", "gears==3.0").python(tmp_path / "log")
    assert not list(environments_folder().glob("*/"))


def test_an_environment_is_named_by_content_and_not_by_where_or_how_it_is_written(tmp_path):
    def folder(place, source=""):
        write_wheel(tmp_path / place / "vendor", "arm", "1.0", source)
        files = {
            "all.txt": "-r vendor/own.txt  # Ours.\ngears>=1, \\\n  <3\n",
            "vendor/own.txt": "arm-1.0-py3-none-any.whl",
        }
        write_files(tmp_path / place, files)
        return Environment(Requirements.read(["all.txt"], tmp_path / place)).folder

    first = folder("first")
    listed = Requirements.read(["gears>=1, <3", "vendor/arm-1.0-py3-none-any.whl"], tmp_path / "first")
    assert first == folder("second") == Environment(listed).folder
    assert folder("first", source="CHANGED = 1") != first


_PACKAGES = st.from_regex(r"[a-z][a-z0-9_-]{0,8}[a-z](\[[a-z]{1,4}\])?([=<>]=[0-9]\.[0-9])?", fullmatch=True)
_OTHER_LINES = st.sampled_from(
    ["arm @ git+https://example.com/arm.git#subdirectory=a", "--extra-index-url=https://example.com", "--pre"]
)


@given(lines=st.lists(_PACKAGES | _OTHER_LINES, max_size=5), comment=st.sampled_from(["", "  # why", "\n\n# -r x"]))
def test_a_file_gives_the_installer_its_lines_without_their_comments(tmp_path, lines, comment):
    (tmp_path / "list.txt").write_bytes("".join(f"{line}{comment}\r\n" for line in lines).encode("utf-8-sig"))
    assert [line.text for line in Requirements.read(["list.txt"], tmp_path).lines] == lines


@pytest.mark.parametrize(
    ("entry", "message"),
    [("absent.txt", "there is no 'absent.txt'"), ("loop.txt", "includes itself"), ("./code", "Write `-e ./code`")],
)
def test_requirements_that_cannot_be_followed_are_refused(tmp_path, entry, message):
    write_files(tmp_path, {"loop.txt": "--requirement=loop.txt", "code/setup.py": ""})
    with pytest.raises(InputError, match=message):
        Requirements.read([entry], tmp_path)
