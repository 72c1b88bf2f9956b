"""The page of commands, from the same texts that `simgate --help` shows."""

from collections.abc import Iterator
from typing import Any

import typer.main
from markup import table, with_links

from simgate.cli.app import app

INTRODUCTION = """\
Each command works from any folder of a workspace, and `simgate COMMAND --help` prints what this page says of it.
Each also takes `--json`. [Scripts and CI](scripting.md) lists the keys of that output, and the exit statuses."""


def commands_page() -> list[str]:
    """Return the page's blocks of Markdown."""
    commands = dict(_commands_below(typer.main.get_command(app), "simgate"))
    overview = []
    for name, command in commands.items():
        anchor = name.replace(" ", "-")
        overview.append((f"[`{name.removeprefix('simgate ')}`](#{anchor})", command.get_short_help_str(limit=200)))
    blocks = ["# Commands", INTRODUCTION, table(("Command", "Does"), overview)]
    for name, command in commands.items():
        parameters = [parameter for parameter in command.params if _is_shown(parameter)]
        blocks += [
            f"## `{name}`",
            with_links(command.help),
            table(("Argument or option", "Default", "Meaning"), map(_row, parameters)),
        ]
    return blocks


def _commands_below(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands_below(command, f"{prefix} {name}")
        elif not command.hidden:
            yield f"{prefix} {name}", command


def _is_shown(parameter: Any) -> bool:
    return not parameter.hidden and "--json" not in parameter.opts


def _row(parameter: Any) -> tuple[str, str, str]:
    is_repeated = parameter.multiple or parameter.nargs == -1
    value = (parameter.metavar or parameter.name.upper()).removesuffix("...")
    if parameter.param_type_name == "argument":
        usage = value
    elif parameter.is_flag:
        usage = " / ".join([*parameter.opts, *parameter.secondary_opts])
    else:
        usage = f"{parameter.opts[0]} {value}"
    if is_repeated:
        usage += "..."

    if parameter.required:
        default = "Required"
    elif parameter.default is None or parameter.default is False or parameter.default in ("", [], ()):
        default = ""
    else:
        default = f"`{parameter.default}`"
    assert parameter.help, f"{usage} has no help."
    return f"`{usage}`", default, with_links(parameter.help)
