"""What an incident's log shows about its cause, as an expansion stores it."""

from simgate.workspace.storage import RecordPart


class FittedFault(RecordPart):
    """A fault with the values at which it explains a log best."""

    name: str
    target: str
    values: dict[str, float]
    onset_s: float | None = None
    """When it began. None if it was there from the start."""


class LogDeparture(RecordPart):
    """When and where the robot first moved otherwise than the simulator does."""

    time_s: float
    """Seconds from the start of the log's attempt."""
    signals: tuple[str, ...]
    joints: tuple[str, ...] = ()


class RivalFit(RecordPart):
    """Another cause that fits the log as well."""

    name: str
    misfit: float


class LogFit(RecordPart):
    """The evidence in one incident's log."""

    incident: str
    finding: str
    """`fits`, `ambiguous`, `nothing_fits`, `no_departure` or `not_replayed`."""
    reason: str
    faults: tuple[FittedFault, ...] = ()
    """The cause that fits best. Under `nothing_fits` it is only the nearest miss."""
    misfit: float | None = None
    """The replay's error under those faults, as a multiple of what the true cause would leave."""
    departure: LogDeparture | None = None
    rivals: tuple[RivalFit, ...] = ()
    parameters: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The task's parameters that the log shows to differ from their defaults."""
    ruled_out: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Why the log contradicts a candidate cause, by the cause's name."""
