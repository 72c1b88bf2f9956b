"""Check whether the candidate was trained on the evidence that judges it.

Training data and evidence both have fingerprints, such as `seed:123` or `recording:eval-pick/4`. A fingerprint that is
on both sides is a leak. Tables store fingerprints in the column `mark`.
"""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from simgate.gate.checks.check import Check
from simgate.system.text import count, short_list, slug
from simgate.workspace.storage import Record, RecordPart, Table

FINGERPRINTS = Table({"dataset": pl.String, "mark": pl.String})
"""The fingerprints of the datasets that the candidate was trained on."""

# Each fingerprint starts with one of these prefixes.
SEED = "seed:"
EPISODE = "episode:"
TRIAL = "trial:"
START = "start:"
RECORDING = "recording:"
FILE = "file:"
"""The hash of a sheet that was trained on."""
BESIDE = "beside:"
"""The hash of a sheet that lies in the folder of a recorded dataset."""
EVALUATION = "evaluation:"
"""An episode that is held out by its dataset's name alone."""

_EVIDENCE_NOUNS = {
    "episodes": "episode",
    "held_out_trials": "held-out trial",
    "evaluation_recordings": "evaluation recording",
}
"""How a reason names each kind of evidence, by its key in the check's `numbers`."""
_SHOWN_CHARACTERS = 40
"""A reason quotes this much of a fingerprint."""

_LEROBOT_LAYOUT = re.compile(r"/(data|videos)/chunk-\d+(/[^/]+(?=/))?(/file-\d+\.\w+$)?")
"""The part of a path that LeRobot's layout adds, such as `/videos/chunk-000/CAMERA`."""
_DATASET_AND_EPISODE = re.compile(r"(.+?) *[/#:] *(?:ep(?:isode)?[_ -]?)?(\d{1,9})(?:\.\w+)?", re.IGNORECASE)
"""A dataset and an episode's number, as in `pick/4`, `pick # ep 4` or `pick/episode_000004.mp4`."""


class TrainedOn(RecordPart):
    """One dataset that the candidate was trained on."""

    id: str
    doubts: tuple[str, ...] = ()
    """The reasons why an overlap with the evidence could go unseen."""
    incidents: tuple[str, ...] = ()
    scenarios: tuple[str, ...] = ()


class TrainingRecord(Record):
    """The datasets that the candidate is on record as trained on."""

    datasets: tuple[TrainedOn, ...] = ()
    problems: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Why a dataset's card is not available, by dataset."""


def recording_fingerprint(text: str) -> str:
    """Return the fingerprint of a recording named as DATASET, DATASET/4, DATASET#4 or the path of an episode's file.

    Any folders before the dataset's name are left out.
    """
    path = text.strip().replace("\\", "/")
    path = _LEROBOT_LAYOUT.sub("", path)
    match = _DATASET_AND_EPISODE.fullmatch(path.rstrip("/"))
    dataset_path = match[1] if match else path
    dataset = slug(dataset_path.rstrip("/").rpartition("/")[2])
    if not match:
        return RECORDING + dataset
    episode = int(match[2])
    return f"{RECORDING}{dataset}/{episode}"


def trial_fingerprint_table(trials: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each fingerprint of each trial, with the columns `id`, `split` and `mark`.

    A sheet that lies beside a dataset covers all of that dataset, unless its rows name their recordings.
    """
    by_recording = {text: recording_fingerprint(text) for text in trials["recording"].drop_nulls().unique()}
    fingerprints = (
        TRIAL + pl.col("id"),
        TRIAL + pl.col("ref").str.to_lowercase(),
        START + pl.col("start_id"),
        FILE + pl.col("source_sha256"),
        pl.when(pl.col("recording").is_null()).then(BESIDE + pl.col("source_sha256")),
        pl.col("recording").replace_strict(by_recording, default=None, return_dtype=pl.String),
    )
    tables = [trials.select("id", "split", mark=fingerprint) for fingerprint in fingerprints]
    return pl.concat(tables).drop_nulls("mark")


def check_training(
    training: TrainingRecord, training_fingerprints: pl.DataFrame, episodes: pl.DataFrame, trials: pl.DataFrame
) -> Iterator[Check]:
    """Hold a candidate whose training data overlaps its evidence, and block one whose data cannot be compared.

    Every held-out trial counts, whichever checkpoint ran it, because the simulator's level rests on them all.
    """
    for name, problem in training.problems.items():
        reason = f"The candidate was trained on {name}, which cannot be compared with its evidence: {problem}"
        yield Check(name=f"training/{name}", status="insufficient", reason=reason)
    if not training.datasets:
        return

    leaks = _find_leaks(training_fingerprints, episodes, trials)
    clean_datasets = []
    for dataset in training.datasets:
        dataset_leaks = {}
        for kind, table in leaks.items():
            rows = table.filter(dataset=dataset.id)
            if len(rows):
                dataset_leaks[kind] = rows
        if dataset_leaks:
            yield _leak_check(dataset.id, dataset_leaks)
        elif dataset.doubts:
            doubts = ", and ".join(dataset.doubts)
            reason = f"The candidate was trained on {dataset.id}. No overlap with its evidence shows, but {doubts}."
            yield Check(name=f"training/{dataset.id}", status="warn", reason=reason)
        else:
            clean_datasets.append(dataset.id)
    if clean_datasets:
        reason = (
            f"The candidate was trained on {short_list(clean_datasets)}. "
            f"No seed or trial of its evidence is listed there."
        )
        yield Check(name="training", status="pass", reason=reason)


def _find_leaks(
    training_fingerprints: pl.DataFrame, episodes: pl.DataFrame, trials: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """Return the leaks by kind of evidence. Each table has the evidence's `id`, the `mark` and the `dataset`."""
    by_seed = episodes.select(id="key", mark=SEED + pl.col("seed").cast(pl.String))
    by_key = episodes.select(id="key", mark=EPISODE + pl.col("key"))
    episode_fingerprints = pl.concat([by_seed, by_key]).drop_nulls()
    trial_fingerprints = trial_fingerprint_table(trials.filter(split="holdout"))
    evaluation_recordings = training_fingerprints.filter(pl.col("mark").str.starts_with(EVALUATION))
    return {
        "episodes": episode_fingerprints.join(training_fingerprints, on="mark"),
        "held_out_trials": trial_fingerprints.join(training_fingerprints, on="mark"),
        "evaluation_recordings": evaluation_recordings.with_columns(id="mark"),
    }


def _leak_check(dataset_id: str, leaks: Mapping[str, pl.DataFrame]) -> Check:
    counts = {kind: rows["id"].n_unique() for kind, rows in leaks.items()}
    overlap = " and ".join(count(number, _EVIDENCE_NOUNS[kind]) for kind, number in counts.items())
    fingerprints = {fingerprint[:_SHOWN_CHARACTERS] for rows in leaks.values() for fingerprint in rows["mark"]}
    examples = short_list(sorted(fingerprints), 3)
    reason = (
        f"The candidate was trained on {dataset_id}, which overlaps {overlap} of its evidence ({examples}). "
        "Train it again without them."
    )
    numbers = {kind: float(number) for kind, number in counts.items()}
    return Check(name=f"training/{dataset_id}", status="hold", reason=reason, numbers=numbers)
