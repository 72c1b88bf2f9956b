"""Score triage by meaning beside the word rules, on the model-labelled reports of triage_reports/.

Usage: python benchmarks/triage.py [--split development] [--model NAME_OR_FOLDER] [--errors] [--speed N]

Never tune on `second_held_out`. An abstention counts as what simgate then answers, which is the words' mode.
"""

import argparse
import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from harness import SIMGATE, run_timed, scratch_workspace
from scipy.stats import binomtest

from simgate.fleet.triage.encoder import SentenceEncoder
from simgate.fleet.triage.learner import Example, built_in_examples
from simgate.fleet.triage.meaning import MeaningTriage
from simgate.fleet.triage.modes import MODES
from simgate.fleet.triage.rules import Triage, triage
from simgate.fleet.triage.vocabulary import MeaningSettings, Vocabulary

REPORTS = Path(__file__).parent / "triage_reports"
SPLITS = ("development", "held_out", "second_held_out")
_EMPTY_REPORT = dict.fromkeys(("evidence", "type", "code", "details", "severity"))
_FAR_COSINE = 0.6

_Report = dict[str, Any]


def read_reports(split: str) -> list[_Report]:
    """Return the reports of one of the SPLITS."""
    with (REPORTS / f"{split}.csv").open(encoding="utf-8") as file:
        return [_EMPTY_REPORT | row for row in csv.DictReader(file)]


def _rate(outcomes: Sequence[bool]) -> str:
    interval = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return f"{sum(outcomes)} of {len(outcomes)}, {np.mean(outcomes):.1%} ({interval.low:.0%} to {interval.high:.0%})"


def _print_scores(name: str, reports: list[_Report], results: list[Triage], is_far: list[bool]) -> None:
    pairs = list(zip(reports, results, strict=True))
    is_right = [result.mode == report["mode"] for report, result in pairs]
    harmful = [result for report, result in pairs if report["harm"] == "yes"]
    lesser = [
        result for report, result in pairs if report["harm"] == "no" and MODES[report["mode"]].severity != "severe"
    ]
    print(name)
    print("  modes right:", _rate(is_right))
    print("  of those far from every example:", _rate([ok for ok, far in zip(is_right, is_far, strict=True) if far]))
    print("  harm rated severe:", _rate([result.severity == "severe" for result in harmful]))
    print("  others rated severe:", _rate([result.severity == "severe" for result in lesser]))
    print("  abstained:", sum("abstains" in result.why.get("meaning", "") for result in results))


def _print_errors(reports: list[_Report], results: list[Triage]) -> None:
    for report, result in zip(reports, results, strict=True):
        should_be_severe = report["harm"] == "yes" or MODES[report["mode"]].severity == "severe"
        if result.mode != report["mode"] or should_be_severe != (result.severity == "severe"):
            print(f"  {report['mode']} as {result.mode}, {result.severity}: {report['description']}")


def score(split: str, model: str, show_errors: bool) -> None:
    """Print the scores, each with its 95% Wilson interval."""
    reports = read_reports(split)
    vocabulary = Vocabulary()
    by_words = [triage(report, vocabulary) for report in reports]
    no_labels = [None] * len(reports)
    with scratch_workspace(empty=True) as workspace:
        encoder = SentenceEncoder(MeaningSettings(model=model), workspace)
        examples = encoder.encode([example.text for example in built_in_examples()])
        cosines = (encoder.encode([report["description"] for report in reports]) @ examples.T).max(axis=1)
        is_far = (cosines < _FAR_COSINE).tolist()
        print(f"{model}, {encoder.sha256[:12]}. The greatest cosine to a built-in example is {cosines.max():.2f}.")

        _print_scores("Word rules", reports, by_words, is_far)
        by_meaning = MeaningTriage(encoder, vocabulary).revise(reports, by_words, no_labels)
        _print_scores("By meaning", reports, by_meaning, is_far)
        if show_errors:
            _print_errors(reports, by_meaning)
        if split != "development":
            labels = [Example(row["description"], row["mode"], "a label") for row in read_reports("development")]
            taught = MeaningTriage(encoder, vocabulary, labels).revise(reports, by_words, no_labels)
            _print_scores("By meaning, with the development half as a team's labels", reports, taught, is_far)


def time_commands(model: str, number: int) -> None:
    """Time `incidents list` on this many reports, no two alike."""
    texts = [report["description"] for report in read_reports("development")]
    with scratch_workspace(empty=True) as workspace:
        with (workspace.root / "reports.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [(f"R-{index}", f"Run {index}: {texts[index % len(texts)]}") for index in range(number)]
            csv.writer(file).writerows([("id", "description"), *rows])
        run_timed(SIMGATE, "ingest", "reports.csv", cwd=workspace.root)
        for name in ("word rules", "by meaning, the first time", "by meaning, again"):
            started_s = _children_cpu_s()
            run_timed(SIMGATE, "incidents", "list", cwd=workspace.root)
            print(f"{number:,} reports, {name}: {_children_cpu_s() - started_s:.1f} CPU-s")
            workspace.vocabulary.write_text(f"meaning:\n  model: {model}\n")


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPLITS, default="second_held_out")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="A name on the hub, or an absolute path.")
    parser.add_argument("--errors", action="store_true", help="List the reports that it gets wrong.")
    parser.add_argument("--speed", type=int, metavar="N", help="Time the command on N reports, and score nothing.")
    arguments = parser.parse_args()
    if arguments.speed:
        time_commands(arguments.model, arguments.speed)
    else:
        score(arguments.split, arguments.model, arguments.errors)
