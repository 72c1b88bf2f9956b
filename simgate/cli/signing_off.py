"""Who signs for something, and why: the options that several commands share."""

from typing import Annotated

import typer

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who says so. Default: git's user.name.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")]
