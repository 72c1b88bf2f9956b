"""The entry point: it registers the commands, and turns an error into a message and an exit status."""

import atexit
import gc
import json
import signal
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from simgate import __version__
from simgate.cli import (
    approve,
    audit,
    checkpoints,
    compare,
    correlate,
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
from simgate.errors import SimgateError, describe_error, raise_terminated
from simgate.system.terminal import note

EXIT_STATUSES = (
    "Exit status: 0 done or ship; 10 hold, a weakened suite or failed verification; 11 insufficient; "
    "12 a ship that is only a demonstration; 2 bad input; 1 a failure of simgate or of the machine."
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog=EXIT_STATUSES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    init.init,
    run.run,
    serve.serve,
    plan.plan,
    waive.waive,
    approve.approve,
    ingest.ingest,
    identify.identify,
    expand.expand,
    rollout.rollout,
    compare.compare,
    replay.replay,
    sweep.sweep,
    search.search,
    risk.risk,
    correlate.correlate,
    doctor.doctor,
):
    app.command()(command)
app.command(hidden=True)(run.stage)
for key_command in (keys.key, keys.trust, keys.withdraw):
    audit.app.command()(key_command)
app.add_typer(audit.app, name="audit")
app.add_typer(incidents.app, name="incidents")
app.add_typer(scenarios.app, name="scenarios")
app.add_typer(checkpoints.app, name="checkpoints")
app.add_typer(dataset.app, name="dataset")
app.add_typer(results.app, name="results")
app.command()(tasks.tasks)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"simgate {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Decide whether a robot policy's checkpoint may go on the fleet.

    To try it, run `simgate init DIR`, and then `simgate run` in that folder. `simgate COMMAND --help` describes each
    command.
    """


def main() -> None:
    """Run the command line."""
    gc.set_threshold(50_000)  # At the default of 700, garbage collection takes a sixth of the import time.
    atexit.register(gc.freeze)  # Skip the collection at exit, which takes tenths of a second.
    signal.signal(signal.SIGTERM, raise_terminated)
    try:
        app(prog_name="simgate")
    except Exception as error:
        _exit_with_error(error)


def _exit_with_error(error: Exception) -> NoReturn:
    """Print the error and exit. Only an unexpected error gets a traceback."""
    if not isinstance(error, SimgateError | OSError):
        traceback.print_exc()
    if isinstance(error, SimgateError):
        message = str(error)
        exit_status = error.exit_status
    else:
        message = describe_error(error)
        exit_status = SimgateError.exit_status
    note(f"error: {message}")
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(exit_status)
