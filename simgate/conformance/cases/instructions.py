"""What the faults on the instruction must do."""

from simgate.conformance.bench_parts import INSTRUCTION_TEXT
from simgate.conformance.cases.case import CaseList
from simgate.conformance.expectations import Mismatch, expect_between
from simgate.rollout.loop.traces import TracedOutcome

cases = CaseList()


def _expect_told(episode: TracedOutcome, expected: list[tuple[float, str]]) -> None:
    if list(episode.instructions) != expected:
        raise Mismatch(f"expected the policy to be told {expected}, and it was told {list(episode.instructions)}.")


@cases.add("instruction_wording", {"wordings": "turn -> rotate"})
def _phrase_is_replaced(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_told(plain, [(0.0, INSTRUCTION_TEXT)])
    _expect_told(episode, [(0.0, INSTRUCTION_TEXT.replace("Turn", "rotate"))])


@cases.add("instruction_swapped", {"wordings": "Stand still."})
def _other_text_is_given(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_told(episode, [(0.0, "Stand still.")])


@cases.add("instruction_empty", {"onset_s": 0.2, "duration_s": 0.4})
def _text_is_gone_for_a_time(episode: TracedOutcome, plain: TracedOutcome) -> None:
    _expect_told(episode, [(0.0, INSTRUCTION_TEXT), (0.2, ""), (0.6, INSTRUCTION_TEXT)])


@cases.add("instruction_misheard", {"share": 0.5})
def _some_words_are_misheard(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_between("the share of the words that are heard right", _share_of_words_kept(episode), 0.2, 0.9)


@cases.add("instruction_typos", {"share": 0.15})
def _some_words_are_mistyped(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_between("the share of the words that are typed right", _share_of_words_kept(episode), 0.2, 0.9)


def _share_of_words_kept(episode: TracedOutcome) -> float:
    words = set(INSTRUCTION_TEXT.lower().rstrip(".").split())
    told_words = (episode.instruction or "").lower().rstrip(".").split()
    return len(words.intersection(told_words)) / len(words)
