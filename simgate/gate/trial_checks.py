"""The checks on trials of the candidate on hardware."""

from collections.abc import Collection, Iterator
from datetime import date, timedelta

import polars as pl

from simgate.gate.checks import Check, Status, at_least
from simgate.gate.rates import Rate
from simgate.settings import GateSettings
from simgate.text import count, percent


def usable_trials(trials: pl.DataFrame, task: str) -> pl.DataFrame:
    """The task's held-out trials. Once there is a real one, synthetic ones no longer count."""
    held_out = trials.filter(task=task, split="holdout")
    real = held_out.filter(origin="real")
    return real if len(real) else held_out


def check_trials(
    trials: pl.DataFrame, mirrored: Collection[str], today: date, settings: GateSettings, trusted: bool
) -> Iterator[Check]:
    """`trials` are the candidate's usable ones. `trusted` says that the simulator's level is `gate`.

    The first trials of each stratum decide `pass`, so that adding trials until the bound clears does not work. The
    order within one delivery and one time is that of their hashes, so that sorting a sheet picks nothing.
    """
    rules, confidence = settings.trials, settings.confidence
    needed = rules.per_stratum if trusted else rules.per_stratum_without_sim
    oldest = today - timedelta(days=rules.max_age_days)
    is_fresh = (pl.col("origin") != "real") | (pl.coalesce("time", "taken_at").dt.date() >= oldest)
    fresh = trials.filter(is_fresh).sort("batch", "time", "id", nulls_last=True)
    judged = fresh.filter(pl.int_range(pl.len()).over("stratum") < needed)
    strata = sorted({*mirrored, *trials["stratum"]} or {"nominal"})
    noun = "synthetic trial" if "synthetic" in trials["origin"] else "real trial"
    why = "" if trusted else " while the simulator's level is below `gate`"

    def check(name: str, where: str, rows: pl.Expr, threshold: float, parts: int) -> Check:
        first, everything = (
            Rate.of(int(t["success"].sum()), len(t), confidence) for t in (judged.filter(rows), fresh.filter(rows))
        )
        status: Status = at_least(first, threshold)
        rate, needs = first, f"and it needs at least {percent(threshold)}"
        if at_least(everything, threshold) == "hold" or status == "hold":
            status, rate = "hold", first if status == "hold" else everything
            finding = f"{noun}s succeeded in {rate}, so the true rate is at most {percent(rate.upper)}, {needs}"
        elif first.finished < needed * parts:
            stale = len(trials.filter(rows, ~is_fresh))
            aged = f", leaving out {stale:,} older than {count(rules.max_age_days, 'day')}" if stale else ""
            status = "insufficient"
            finding = f"it has {first.finished:,} of the {count(needed * parts, noun)} that it needs{why}{aged}"
        elif status == "pass" and _contradicts(
            later := trials.filter(rows).join(judged, on="id", how="anti"), threshold, everything, confidence
        ):
            status, rate = "insufficient", Rate.of(int(later["success"].sum()), len(later), confidence)
            finding = f"the judged {noun}s succeeded in {first}, but its other ones in only {rate}, {needs}"
        elif status == "pass":
            finding = f"{noun}s succeeded in {rate}, so the true rate is at least {percent(rate.lower)}, {needs}"
            finding += f"; all on record give {everything}" if everything.finished > first.finished else ""
        else:
            once = "later trials cannot mend that, since the count was fixed beforehand"
            finding = f"{noun}s succeeded in {rate}, which shows only {percent(rate.lower)}, {needs}; {once}"
        numbers: dict[str, float] = {
            "needed": needed * parts,
            "all_trials": everything.finished,
            "all_successes": everything.events,
        }
        return Check(
            name=name, status=status, reason=f"{where} {finding}.", rate=rate, threshold=threshold, numbers=numbers
        )

    yield check(
        "trials", f"Over {count(len(strata), 'stratum', 'strata')},", pl.lit(True), rules.success_at_least, len(strata)
    )
    for stratum in strata:
        rows = pl.col("stratum") == stratum
        yield check(f"trials/{stratum}", f"In the stratum {stratum},", rows, rules.stratum_success_at_least, 1)


def _contradicts(others: pl.DataFrame, threshold: float, fresh: Rate, confidence: float) -> bool:
    """Whether the trials that were not judged, later or stale, show a miss alone, or pull the fresh ones under."""
    alone = Rate.of(int(others["success"].sum()), len(others), confidence)
    return at_least(alone, threshold) == "hold" or fresh.events < threshold * fresh.finished
