"""The `Workspace` class. Each of its methods calls the same function as the command of that name."""

import functools
import inspect
import typing
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from simgate.api.results import DecisionResult, Result
from simgate.commands import (
    approve,
    audit,
    checkpoints,
    compare,
    correlate,
    coverage,
    dataset,
    doctor,
    expand,
    identify,
    incidents,
    ingest,
    init,
    keys,
    plan,
    replay,
    results,
    risk,
    rollout,
    run,
    scenarios,
    search,
    serve,
    sweep,
    tasks,
    waive,
)
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def _as_table(output: CommandOutput) -> "pl.DataFrame":
    assert output.table
    return output.table()


def _method(
    command: Callable[Concatenate[WorkspaceFolder, _Arguments], Any],
    convert: Callable[[CommandOutput], _Returned],
) -> "Callable[Concatenate[Workspace, _Arguments], _Returned]":
    """Wrap a function of `simgate.commands` as a method, with the function's arguments and docstring.

    The method validates its arguments, calls the function on a freshly read workspace, raises the errors that the
    command line would print, and returns `convert(output)`.
    """

    @functools.wraps(command)
    def method(self: "Workspace", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        bound = inspect.signature(command).bind(WorkspaceFolder(self.root), *args, **kwargs)
        _validate_arguments(command, bound)
        output = command(*bound.args, **bound.kwargs)
        if output and output.errors:  # `serve` returns None.
            error_class = InputError if output.exit_status == InputError.exit_status else SimgateError
            raise error_class("\n".join([*output.errors, Result(output).text]))
        return convert(output)

    return method


def _validate_arguments(command: Callable[..., Any], bound: inspect.BoundArguments) -> None:
    """Check each argument against its annotation, as the command line does, and convert it in place."""
    from pydantic import TypeAdapter, ValidationError

    annotations = typing.get_type_hints(command, include_extras=True)
    _workspace, *arguments = bound.arguments.items()
    for name, value in arguments:
        try:
            bound.arguments[name] = TypeAdapter(annotations[name]).validate_python(_paths_as_text(value))
        except ValidationError as invalid:
            problem = invalid.errors()[0]["msg"]
            raise InputError(f"{name}: found {value!r:.60}. {problem}.") from None


def _paths_as_text(value: Any) -> Any:
    """Turn a path, or each path in a list, into text. Text is valid both where a path and where text is expected."""
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, PathLike) else item for item in value]
    return str(value) if isinstance(value, PathLike) else value


class Workspace:
    """A folder of checkpoints, scenarios, settings and evidence, as `simgate init` makes it.

    Get one with `Workspace.open` or `Workspace.init`. Each command is a method of the same name, so `simgate audit
    trace` is `audit_trace`. `run` returns a `DecisionResult`, `rollout` and `compare` return a polars DataFrame,
    `serve` returns nothing, and the other commands return a `Result`.

    Bad input raises `InputError`, and a failure of simgate or of the machine raises `SimgateError`. A `hold`, a
    weakening or a failed verification raises nothing: read the result's `verdict` or `exit_status`.

    Each call reads the workspace's files afresh. Several workspaces can be open at once, whatever the current folder.
    """

    root: Path
    """The workspace's top folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def open(cls, folder: str | PathLike[str] = ".") -> Self:
        """Open an existing workspace.

        Args:
            folder: The workspace's top folder, or any folder inside it.
        """
        path = Path(folder).expanduser()
        if not path.is_dir():
            raise InputError(f"There is no folder {path}.")
        return cls(WorkspaceFolder.find(path).root)

    @classmethod
    def init(cls, folder: str | PathLike[str], *, empty: bool = False, example: str = "ur3") -> Self:
        """Make a new workspace and open it. No existing file is overwritten.

        Args:
            folder: The folder to make the workspace in.
            empty: Leave out the example.
            example: The built-in example to start from: `ur3`, `peg` or `aisle`.
        """
        output = init.init(Path(folder).expanduser(), empty=empty, example=example)
        return cls.open(output.document["workspace"])

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    run = _method(run.run, DecisionResult)
    rollout = _method(rollout.rollout, _as_table)
    compare = _method(compare.compare, _as_table)
    sweep = _method(sweep.sweep, Result)
    search = _method(search.search, Result)
    risk = _method(risk.risk, Result)
    replay = _method(replay.replay, Result)
    plan = _method(plan.plan, Result)
    correlate = _method(correlate.correlate, Result)
    waive = _method(waive.waive, Result)
    approve = _method(approve.approve, Result)
    ingest = _method(ingest.ingest, Result)
    identify = _method(identify.identify, Result)
    expand = _method(expand.expand, Result)
    tasks = _method(tasks.tasks, Result)
    doctor = _method(doctor.doctor, Result)
    serve = _method(serve.serve, lambda output: None)

    checkpoints_list = _method(checkpoints.list_checkpoints, Result)
    checkpoints_add = _method(checkpoints.add, Result)
    results_import = _method(results.import_, Result)

    scenarios_list = _method(scenarios.list_scenarios, Result)
    scenarios_check = _method(scenarios.check, Result)
    scenarios_accept = _method(scenarios.accept, Result)
    scenarios_diff = _method(scenarios.diff, Result)
    scenarios_schema = _method(scenarios.schema, Result)

    incidents_list = _method(incidents.list_incidents, Result)
    incidents_show = _method(incidents.show, Result)
    incidents_groups = _method(incidents.groups, Result)
    incidents_label = _method(incidents.label, Result)
    incidents_close = _method(incidents.close, Result)

    dataset_export = _method(dataset.export, Result)
    dataset_randomise = _method(dataset.randomise, Result)
    dataset_list = _method(dataset.list_datasets, Result)
    dataset_compare = _method(coverage.compare, Result)

    audit_show = _method(audit.show, Result)
    audit_trace = _method(audit.trace, Result)
    audit_verify = _method(audit.verify, Result)
    audit_reproduce = _method(audit.reproduce, Result)
    audit_export = _method(audit.export, Result)
    audit_sync = _method(audit.sync, Result)
    audit_key = _method(keys.key, Result)
    audit_trust = _method(keys.trust, Result)
    audit_withdraw = _method(keys.withdraw, Result)
