"""A workspace from Python. Each method calls the very function that its command calls."""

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
    rollout,
    run,
    scenarios,
    serve,
    sweep,
    tasks,
    waive,
)
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.workspace import folder as internal

if TYPE_CHECKING:
    import polars as pl

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def _as_table(answer: CommandOutput) -> "pl.DataFrame":
    assert answer.table
    return answer.table()


def _method(
    command: Callable[Concatenate[internal.WorkspaceFolder, _Arguments], Any],
    convert: Callable[[CommandOutput], _Returned],
) -> "Callable[Concatenate[Workspace, _Arguments], _Returned]":
    """Make a method of a command's function. Each call reads the workspace's files anew."""

    @functools.wraps(command)
    def method(self: "Workspace", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        bound = inspect.signature(command).bind(internal.WorkspaceFolder(self.root), *args, **kwargs)
        _check_arguments(command, bound)
        answer = command(*bound.args, **bound.kwargs)
        if answer and answer.errors:
            kind = InputError if answer.exit_status == InputError.exit_status else SimgateError
            raise kind("\n".join([*answer.errors, Result(answer).text]))
        return convert(answer)

    return method


def _check_arguments(command: Callable[..., Any], bound: inspect.BoundArguments) -> None:
    """Check them against their annotations, as the command line does. A path may be given as text."""
    from pydantic import TypeAdapter, ValidationError

    annotations = typing.get_type_hints(command, include_extras=True)
    for name, value in list(bound.arguments.items())[1:]:
        given = [_as_text(item) for item in value] if isinstance(value, list | tuple) else _as_text(value)
        try:
            bound.arguments[name] = TypeAdapter(annotations[name]).validate_python(given)
        except ValidationError as invalid:
            raise InputError(f"{name}: found {value!r:.60}. {invalid.errors()[0]['msg']}.") from None


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, PathLike) else value


class Workspace:
    """A folder that `simgate init` made. Several can be open at once, wherever the current folder is."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def open(cls, folder: str | PathLike[str] = ".") -> Self:
        """Open the workspace that holds a folder."""
        path = Path(folder).expanduser()
        if not path.is_dir():
            raise InputError(f"There is no folder {path}.")
        return cls(internal.WorkspaceFolder.find(path).root)

    @classmethod
    def init(cls, folder: str | PathLike[str], *, empty: bool = False, example: str = "ur3") -> Self:
        """Make a new workspace, with an example unless it is `empty`."""
        return cls.open(init.init(Path(folder).expanduser(), empty=empty, example=example).document["workspace"])

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    run = _method(run.run, DecisionResult)
    rollout = _method(rollout.rollout, _as_table)
    compare = _method(compare.compare, _as_table)
    sweep = _method(sweep.sweep, Result)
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
    serve = _method(serve.serve, lambda answer: None)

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
