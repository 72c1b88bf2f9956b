"""Restore a decision's inputs, judge them again, and run its episodes again."""

import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from simgate.audit.verify import check_decision
from simgate.errors import InputError
from simgate.evidence.decisions import Past
from simgate.evidence.ledger import Ledger
from simgate.evidence.sources import Sources, inside
from simgate.evidence.statements import Decided, Signed
from simgate.evidence.vault import Lost, Vault
from simgate.faults.variants import OTHER_ENGINE
from simgate.gate.campaign import all_episodes
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.rates import Rate, with_violations
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.episodes import EPISODES, digest
from simgate.rollout.imported import IMPORTED
from simgate.rollout.pool import kept_workers
from simgate.rollout.runner import Order, roll_out
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.scenarios.draws import PROBE
from simgate.scenarios.suite import Suite
from simgate.tasks.builtin import BUILTIN
from simgate.tasks.registry import TASKS
from simgate.terminal import episode_bar
from simgate.text import count, some
from simgate.workspace import Results, Workspace

GROUP = ("task", "scenario", "checkpoint_sha256", "use")


@dataclass(frozen=True)
class _Restored(Workspace):
    interpreter: str | None = None
    address: str | None = None

    @property
    def cluster(self) -> str | None:
        """Today's, so that no token goes to a host that an old decision named."""
        return self.address

    @property
    def python(self) -> str | None:
        """This machine's, since the restored settings name one where the decision was made."""
        return self.interpreter


@dataclass
class Reproduced:
    recorded: Decision
    recomputed: Decision
    """From the stored episodes."""
    rerun: Decision | None = None
    """From episodes that were run again."""
    exact: int = 0
    statistical: int = 0
    """The episodes that were compared in each way."""
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def reproduce(
    workspace: Workspace, ledger: Ledger, vault: Vault, signed: Signed[Decided], folder: Path, rerun: bool
) -> Reproduced:
    """It runs the checkpoints' and the tasks' code, so only that of a record which is trusted."""
    event = signed.event
    problems = [one for one in ledger.problems() if one.subject == signed.name]
    if problems := [*problems, *check_decision(workspace, event)]:
        raise Lost("\n  ".join(["The evidence does not verify:", *(one.text for one in problems[:10])]))
    recorded, scratch = (
        Decision.read(Results(workspace.decisions / event.decision).decision),
        _Restored(folder, workspace.python, workspace.cluster),
    )
    vault.restore((folder / "results" / name, sha256) for name, sha256 in event.inputs.items())
    vault.restore((folder / inside(one.path), one.sha256) for one in Sources.read(scratch.results.sources).files)
    earlier, records = ledger.before(signed), ledger.decisions
    past = (one for one in Past(workspace, ledger).decisions if records[one.id].sha256 in earlier)
    History(decisions=tuple(one.as_earlier() for one in past)).write(scratch.results.history)
    with TASKS.of(scratch):
        found = Reproduced(recorded, _judge(scratch))
        found.differences += _differences(recorded, found.recomputed, "From the stored episodes")
        if rerun:
            _run_again(scratch, found)
    return found


def _judge(scratch: Workspace) -> Decision:
    for stage in ("correlate", "gate"):
        pkgutil.resolve_name(f"simgate.stages.{stage}:run")(scratch)
    return Decision.read(scratch.results.decision)


def _differences(recorded: Decision, now: Decision, how: str) -> Iterator[str]:
    if now.label != recorded.label:
        was = {check.name: check.status for check in recorded.checks}
        moved = [f"{check.name} is {check.status}" for check in now.checks if was.get(check.name) != check.status]
        yield f"{how}, the verdict is {now.label} and not {recorded.label}: {some(moved) or 'a check is gone'}."
    if now.digest != recorded.digest:
        yield f"{how}, the digest is {now.digest[:12]} and not {recorded.digest[:12]}."


def _run_again(scratch: Workspace, found: Reproduced) -> None:
    results, settings = scratch.results, scratch.settings
    stored, suite = EPISODES.read(results.episodes), Suite.read(results.suite)
    tables, compared, exact = [], [], pl.lit(False)
    for lineup in Lineups.read(results.lineup).tasks:
        task, used = lineup.task, found.recorded.runtimes[lineup.task]
        if used.engine == IMPORTED:
            found.notes.append(f"The episodes of {task} were imported, so they cannot be run again.")
            tables.append(stored.filter(task=task))
            continue
        repeats = [one.sha256 for one in lineup.distinct() if used.repeats_with(one) == "exact"]
        if changed := _changed(scratch, task, used):
            found.notes.append(
                f"Here {task} runs with another {some(changed)}, so its episodes need agree only statistically."
            )
        elif repeats:
            exact |= (pl.col("task") == task) & pl.col("checkpoint_sha256").is_in(repeats)
        if used.other and not _installed(scratch, task, used.other):
            found.notes.append(f"{used.other.engine} is not installed, so its probe was not run again.")
            tables.append(stored.filter(task=task, use=f"{PROBE}/{OTHER_ENGINE}"))
            used = used.model_copy(update={"other": None})
        with kept_workers(), episode_bar(used.engine) as show:

            def look(runtime: Runtime, orders: Sequence[Order]) -> pl.DataFrame:
                return roll_out(scratch, orders, runtime, settings.rollout, show).episodes

            compared.append(all_episodes(suite, _moved(lineup), used, settings.gate, look))
    if not compared:
        return
    exact &= pl.col("use") != f"{PROBE}/{OTHER_ENGINE}"
    again = pl.concat(compared)
    old, new = (with_violations(one, settings.gate).with_columns(exact=exact) for one in (stored, again))
    differences, found.exact, found.statistical = compare(old, new, settings.gate.confidence)
    EPISODES.write(pl.concat([again, *tables]), results.episodes)
    found.rerun, found.differences = _judge(scratch), found.differences + differences
    if not found.statistical and not stored["error"].count() and not differences:
        found.differences += _differences(found.recorded, found.rerun, "Run again")


def _moved(lineup: Lineup) -> Lineup:
    """To where its checkpoints were restored."""
    data = lineup.model_dump()
    for one in filter(None, (data["candidate"], data["baseline"], *data["checkpoints"])):
        one["folder"] = inside(one["folder"])
    return Lineup.model_validate(data)


def _runtime_here(scratch: Workspace, task: str, used: Runtime) -> Runtime:
    return find_runtime(scratch, task, used.engine if task in BUILTIN else None)


def _installed(scratch: Workspace, task: str, used: Runtime) -> bool:
    try:
        return bool(_runtime_here(scratch, task, used))
    except InputError:
        return False


def _changed(scratch: Workspace, task: str, used: Runtime) -> list[str]:
    try:
        here = _runtime_here(scratch, task, used)
    except InputError as error:
        raise InputError(f"{error} With --no-rerun, the stored episodes are judged without it.") from error
    changed = [
        f"{name} (it was {version})"
        for name, version in used.versions.items()
        if here.versions.get(name, version) != version
    ]
    parts = {"device": "device", "code_sha256": "build of simgate", "task_sha256": "task code"}
    return changed + [label for name, label in parts.items() if getattr(here, name) != getattr(used, name)]


def compare(stored: pl.DataFrame, again: pl.DataFrame, confidence: float) -> tuple[list[str], int, int]:
    """The differences, and how many episodes were compared exactly and how many by their rates.

    Both tables have their violations, and a column `exact`. Rates are taken over the episodes that both have finished,
    and their intervals share the risk of a false alarm.
    """
    shared, differences = [*GROUP, "index"], []
    if len(failed := again.drop_nulls("error").join(stored.drop_nulls("success"), on=shared, how="semi")):
        differences.append(f"{count(len(failed), 'episode')} now ended in an error: {failed['error'][0]}")
    old = stored.drop_nulls("success").join(again.drop_nulls("success"), on=shared, how="semi")
    new = again.join(old, on=shared, how="semi")
    groups = new.partition_by(GROUP, as_dict=True)
    strict = 1 - (1 - confidence) / (8 * max(len(groups), 1))  # Two rates a group, two runs, and two ends.
    for key, was in sorted(old.partition_by(GROUP, as_dict=True).items()):
        now, where = groups[key], f"In {key[1]} ({key[3]}), {was['checkpoint'][0]}"
        if was["exact"][0] and digest(was) != digest(now):
            differences.append(
                f"{where} did not repeat exactly: {now['success'].sum()} successes in "
                f"{len(now)}, against {was['success'].sum()}."
            )
        for measure in () if was["exact"][0] else ("success", "violation"):
            one, other = (Rate.of(int(side[measure].sum()), len(side), strict) for side in (was, now))
            if one.upper < other.lower or other.upper < one.lower:
                differences.append(f"{where} had a {measure} in {other}, against {one}: the intervals do not meet.")
    exact = int(old["exact"].sum())
    return differences, exact, len(old) - exact
