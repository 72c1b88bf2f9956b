"""Was the candidate trained on what it is judged by?

Training data and evidence each have marks, such as `seed:123` or `recording:eval-pick/4`. A mark on both is a leak.
"""

import re
from collections.abc import Iterator

import polars as pl

from simgate.gate.checks.check import Check
from simgate.system.text import count, slug, some
from simgate.workspace.storage import Record, RecordPart, Table

MARKS = Table({"dataset": pl.String, "mark": pl.String})
SEED, EPISODE, TRIAL, START, RECORDING = "seed:", "episode:", "trial:", "start:", "recording:"
FILE, BESIDE = "file:", "beside:"
"""By its hash: a sheet that was trained on, and one that lies in the folder of a recorded dataset."""
EVALUATION = "evaluation:"
"""An episode that is held out by its dataset's name alone."""
_NOUNS = {"episodes": "episode", "held_out_trials": "held-out trial", "evaluation_recordings": "evaluation recording"}


class TrainedOn(RecordPart):
    id: str
    doubts: tuple[str, ...] = ()
    """Why an overlap could go unseen."""
    incidents: tuple[str, ...] = ()
    scenarios: tuple[str, ...] = ()


class TrainingRecord(Record):
    """What the candidate is on record as trained on."""

    datasets: tuple[TrainedOn, ...] = ()
    problems: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By dataset: why its card cannot be had."""


def recording_mark(text: str) -> str:
    """From DATASET, DATASET/4, DATASET#4 or the path of an episode's file. What comes before the name is left out."""
    path = re.sub(r"/(data|videos)/chunk-\d+(/[^/]+(?=/))?(/file-\d+\.\w+$)?", "", text.strip().replace("\\", "/"))
    parts = re.fullmatch(r"(.+?) *[/#:] *(?:ep(?:isode)?[_ -]?)?(\d{1,9})(?:\.\w+)?", path.rstrip("/"), re.IGNORECASE)
    name = slug((parts[1] if parts else path).rstrip("/").rpartition("/")[2])
    return f"{RECORDING}{name}/{int(parts[2])}" if parts else RECORDING + name


def marks_of_trials(trials: pl.DataFrame) -> pl.DataFrame:
    """`id`, `split` and `mark`. A sheet beside a dataset covers all of it, unless its rows name their recordings."""
    named = {text: recording_mark(text) for text in trials["recording"].drop_nulls().unique()}
    marks = (
        TRIAL + pl.col("id"),
        TRIAL + pl.col("ref").str.to_lowercase(),
        START + pl.col("start_id"),
        FILE + pl.col("source_sha256"),
        pl.when(pl.col("recording").is_null()).then(BESIDE + pl.col("source_sha256")),
        pl.col("recording").replace_strict(named, default=None, return_dtype=pl.String),
    )
    return pl.concat(trials.select("id", "split", mark=mark) for mark in marks).drop_nulls("mark")


def check_training(
    training: TrainingRecord, marks: pl.DataFrame, episodes: pl.DataFrame, trials: pl.DataFrame
) -> Iterator[Check]:
    """Every held-out trial counts, whoever ran it, since the simulator's level rests on them all."""
    for name, problem in training.problems.items():
        reason = f"The candidate was trained on {name}, which cannot be compared with its evidence: {problem}"
        yield Check(name=f"training/{name}", status="insufficient", reason=reason)
    if not training.datasets:
        return
    kinds = SEED + pl.col("seed").cast(pl.String), EPISODE + pl.col("key")
    evidence = {
        "episodes": pl.concat(episodes.select(id="key", mark=mark) for mark in kinds).drop_nulls(),
        "held_out_trials": marks_of_trials(trials.filter(split="holdout")),
    }
    met = {key: table.join(marks, on="mark") for key, table in evidence.items()}
    met["evaluation_recordings"] = marks.filter(pl.col("mark").str.starts_with(EVALUATION)).with_columns(id="mark")
    clean = []
    for one in training.datasets:
        shared = {key: rows for key, table in met.items() if len(rows := table.filter(dataset=one.id))}
        if shared:
            what = " and ".join(count(rows["id"].n_unique(), _NOUNS[key]) for key, rows in shared.items())
            by = some(sorted({mark[:40] for rows in shared.values() for mark in rows["mark"]}), 3)
            reason = (
                f"The candidate was trained on {one.id}, which overlaps {what} of its evidence ({by}). "
                "Train it again without them."
            )
            numbers = {key: float(rows["id"].n_unique()) for key, rows in shared.items()}
            yield Check(name=f"training/{one.id}", status="hold", reason=reason, numbers=numbers)
        elif one.doubts:
            reason = f"The candidate was trained on {one.id}. No overlap shows, but {', and '.join(one.doubts)}."
            yield Check(name=f"training/{one.id}", status="warn", reason=reason)
        else:
            clean.append(one.id)
    if clean:
        reason = f"The candidate was trained on {some(clean)}. No seed or trial of its evidence is listed there."
        yield Check(name="training", status="pass", reason=reason)
