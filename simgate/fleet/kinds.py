"""Tell whether a table contains trials, incidents or a log, from its headers and its first rows."""

from collections.abc import Collection
from datetime import timedelta
from itertools import pairwise

from simgate.fleet.fields import TableKind
from simgate.fleet.headers import CHECKPOINT_FIELDS, OUTCOME_FIELDS, USUAL_HEADERS, header_slugs
from simgate.fleet.inference import infer_columns, is_outcome, is_prose, sample_of
from simgate.fleet.logs import naming
from simgate.fleet.logs.flags import flags_from_name
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import find_scores
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.dates import parse_times

_TRIAL_NUMBERS = (
    *("trial", "trial-id", "trial-no", "trial-number", "trial-num", "trial-index", "trial-idx"),
    *("episode", "episode-id", "episode-idx", "episode-index", "attempt", "rollout", "run"),
)
_PROSE_HEADERS = ("description", "narrative", "what-happened", "summary")
_TICKET_HEADERS = ("status", "outcome", "result", "verdict")
"""A report of an incident may have these too, so they do not make it a trial."""
_FEW_SIGNALS = 3
_MOST_ROWS_OF_ONE_NUMBER = 20
"""Trials are numbered anew for each policy and condition, so a number may come this often."""
_LEAST_TIME_BETWEEN_TRIALS = timedelta(seconds=5)


class KindGuesser:
    """Weighs what one table shows of its kind."""

    def __init__(self, sheet: Sheet, mapping: SourceMapping) -> None:
        self._sheet = sheet
        self._mapping = mapping
        self._slugs = header_slugs(sheet.headers)
        named_like_signals = naming.guess_signals(sheet.headers)
        self._signals = [channel for index, channel in named_like_signals.items() if not self._has_words(index)]

    def sure_kind(self) -> TableKind | None:
        """Return the table's kind, or None if it leaves that open. The first rule that applies wins."""
        if self._has("trials", "start_id") or self._mapping.scores:
            return "trials"
        if self._mapping.flags or self._mapping.signals:
            return "log"
        is_ticket = self._has("incidents", "severity", "must_fix")
        is_ticket = is_ticket or any(name.startswith("incident") for name in self._slugs)
        is_ticket = is_ticket or self._tells_stories_without_outcomes()
        ticket_headers = _TICKET_HEADERS if is_ticket else ()
        has_outcome = self._has("trials", *OUTCOME_FIELDS, ignoring=ticket_headers)
        if is_ticket:
            return None if has_outcome else "incidents"

        is_telemetry = self._has("log", "time") and naming.looks_like_telemetry(self._signals)
        if is_telemetry and not self._has_a_row_per_trial(has_outcome):
            return "log"
        return "trials" if has_outcome else self._kind_without_a_usual_outcome()

    def likeliest_kind(self) -> TableKind:
        """Return the kind to suggest for a table that has no sure one."""
        if self._numbers_its_rows_as_trials() or self._has("trials", *OUTCOME_FIELDS):
            return "trials"
        if any(is_prose(sample_of(self._sheet, index)) for index in range(len(self._slugs))):
            return "incidents"
        return "log" if len(self._signals) > 1 else "trials"

    def _kind_without_a_usual_outcome(self) -> TableKind | None:
        has_few_signals = len(self._signals) < _FEW_SIGNALS
        if self._has("incidents", "type") or (has_few_signals and not set(self._slugs).isdisjoint(_PROSE_HEADERS)):
            return "incidents"
        if has_few_signals and find_scores(self._sheet.headers, {}) and self._has("trials", *CHECKPOINT_FIELDS):
            return "trials"
        if self._has("log", "time") and self._has("log", "level") and self._has("log", "message"):
            return "log"
        is_numbered = self._numbers_its_rows_as_trials()
        if self._is_inferred("trials", "success") and (is_numbered or not self._signals):
            return "trials"
        if is_numbered:
            return None
        if has_few_signals and self._is_inferred("incidents", "description"):
            return "incidents"
        has_flags = any(map(flags_from_name, self._sheet.headers))
        has_clock = self._has("log", "time")
        # A log that only lacks a clock is refused as a log, with the advice that it needs.
        is_log = bool(self._signals or has_flags) if has_clock else naming.looks_like_telemetry(self._signals)
        return "log" if is_log else None

    def _has(self, kind: TableKind, *names: str, ignoring: Collection[str] = ()) -> bool:
        """Say whether the mapping or a usual header gives any of these fields."""
        for name in names:
            if self._mapping.columns.get(name) or name in self._mapping.constants:
                return True
            if set(self._slugs).intersection(USUAL_HEADERS[kind][name]).difference(ignoring):
                return True
        return False

    def _tells_stories_without_outcomes(self) -> bool:
        """Say whether the table has a narrative, and a `result` or a `status` that never says pass or fail."""
        if set(self._slugs).isdisjoint(_PROSE_HEADERS) or self._has("trials", *CHECKPOINT_FIELDS):
            return False
        if self._has("trials", *OUTCOME_FIELDS, ignoring=_TICKET_HEADERS):
            return False
        results = [index for index, name in enumerate(self._slugs) if name in _TICKET_HEADERS]
        cells = [cell for index in results for cell in sample_of(self._sheet, index)]
        return bool(cells) and not any(map(is_outcome, cells))

    def _has_words(self, index: int) -> bool:
        """Say whether most of a column's filled cells have no digit, as those under `State` in an address."""
        cells = sample_of(self._sheet, index)
        return 2 * sum(not any(map(str.isdigit, cell)) for cell in cells) > len(cells)

    def _is_inferred(self, kind: TableKind, name: str) -> bool:
        """Say whether a column looks like this field, and is filled in on most rows."""
        index = infer_columns(self._sheet, kind, known=("time", "robot"), taken=()).get(name)
        return index is not None and 2 * len(sample_of(self._sheet, index)) > len(self._sheet.head)

    def _has_a_row_per_trial(self, has_outcome: bool) -> bool:
        """Say whether a table with many measurements still has one row for each trial, as a log has not."""
        return self._numbers_its_rows_as_trials() or (has_outcome and self._has_slow_clock())

    def _numbers_its_rows_as_trials(self) -> bool:
        """Say whether a column such as `trial` changes on most rows. In a log it stays the same for many."""
        for index, name in enumerate(self._slugs):
            cells = sample_of(self._sheet, index) if name in _TRIAL_NUMBERS else []
            changes = [earlier != later for earlier, later in pairwise(cells)]
            is_interleaved_log = len(cells) > _MOST_ROWS_OF_ONE_NUMBER * len(set(cells))
            is_only_trial = len(cells) == 1 and name.startswith("trial")
            if is_only_trial or (2 * sum(changes) > len(changes) and not is_interleaved_log):
                return True
        return False

    def _has_slow_clock(self) -> bool:
        """Say whether the rows have dates, and most lie too far apart to be a log's samples."""
        index = next((self._slugs.index(name) for name in USUAL_HEADERS["trials"]["time"] if name in self._slugs), None)
        if index is None:
            return False
        times = parse_times(self._sheet.head[str(index)], self._mapping.timezone, self._mapping.date_order).value
        steps = times.drop_nulls().diff().drop_nulls().abs()
        return bool(2 * (steps >= _LEAST_TIME_BETWEEN_TRIALS).sum() > len(steps))
