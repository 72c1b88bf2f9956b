"""The faults on the instruction, how a scenario writes them, and what counts as easing them."""

import numpy as np
import pytest
from pydantic import ValidationError

from simgate import evaluate
from simgate.faults.instruction import InstructionWording
from simgate.faults.text_errors import mishear, mistype
from simgate.gate.listening import Listening, read_listening
from simgate.gate.rates import Rate
from simgate.rollout.table import EPISODES
from simgate.scenarios.comparing import weakenings
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import SuiteEntry
from tests.support.episodes import scenario, specs
from tests.support.errands import GYM_ID, KEYS, listener

TEXT = "Pick up the red block, and put it 2.5 cm left of the Bowl."


def errands(faults, episodes=12, **keys):
    return evaluate(GYM_ID, listener, keys=KEYS | keys, faults=faults, listens=True, episodes=episodes)


def edit_distance(first, second):
    """Count the insertions, deletions and substitutions that turn one sequence into the other."""
    row = list(range(len(second) + 1))
    for first_item in first:
        above = row
        row = [above[0] + 1]
        for index, second_item in enumerate(second):
            row.append(min(above[index] + (first_item != second_item), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_a_recognisers_word_error_rate_is_its_share(share):
    transcript = mishear(TEXT, 0, np.random.default_rng(0))
    assert transcript == "pick up the red block and put it 2.5 cm left of the bowl"
    heard = [mishear(TEXT, share, np.random.default_rng(seed)) for seed in range(200)]
    errors = [edit_distance(transcript.split(), text.split()) for text in heard]
    assert np.mean(errors) / len(transcript.split()) == pytest.approx(share, abs=0.03)


def test_a_typist_errs_in_letters_alone_and_as_often_as_the_share_says():
    assert mistype(TEXT, 0, np.random.default_rng(0)) == TEXT
    typed = [mistype(TEXT, 0.02, np.random.default_rng(seed)) for seed in range(1000)]
    letter_count = sum(map(str.isalpha, TEXT))
    assert typed.count(TEXT) / len(typed) == pytest.approx(0.98**letter_count, abs=0.05)
    for text in typed:
        assert [sign for sign in text if not sign.isalpha()] == [sign for sign in TEXT if not sign.isalpha()]


@pytest.mark.parametrize("text", ["", "a", "s", "把红色方块放进碗里", "Öffne die Tür", "…"])
def test_any_text_can_be_garbled(text):
    for seed in range(20):
        assert len(mistype(text, 0.5, np.random.default_rng(seed))) <= 2 * len(text)
        assert len(mishear(text, 1.0, np.random.default_rng(seed)).split()) <= 2 * len(text.split())


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("pick up -> grab", "grab the red block"),
        ("red -> \\1 crimson", "Pick up the \\1 crimson block"),
        ("lock -> key", None),
        ("Please: {instruction} {now}", "Please: Pick up the red block {now}"),
    ],
)
def test_a_wording_replaces_whole_words_or_wraps_the_text(wording, expected):
    assert InstructionWording.apply("Pick up the red block", {}, wording, np.random.default_rng(0)) == expected


def test_errors_repeat_by_seed_whatever_the_batch_and_follow_a_wording():
    faults = {"instruction_typos": {"share": 0.1}, "instruction_wording": {"wordings": "fetch -> 1234"}}
    episodes = errands(faults, episodes=40)
    assert errands(faults, episodes=3)["instruction"].equals(episodes["instruction"].head(3))
    assert episodes["instruction"].str.starts_with("1234 ").all()
    understood = episodes["instruction"].str.contains(" (red|blue) ")
    assert episodes["success"].equals(understood, check_names=False)
    assert 0 < understood.sum() < 40


def test_success_is_judged_by_the_true_instruction_under_a_swap():
    episodes = errands({"instruction_swapped": {"wordings": "fetch the red ball"}})
    assert set(episodes["instruction"]) == {"fetch the red ball"}
    assert 0 < episodes["success"].sum() < 12


@pytest.mark.parametrize(
    ("faults", "keys", "message"),
    [
        ({"instruction_empty": None}, {}, "instruction_empty: {}"),
        ({"instruction_wording": {}}, {}, "wordings: ..."),
        ({"instruction_wording": {"onset_s": 1}}, {}, "it needs `wordings`"),
        ({"instruction_wording": {"wordings": [True]}}, {}, "found True"),
        ({"instruction_wording": {"wordings": {"other": ["Go."]}}}, {}, "none for the task ur3-pick-place"),
        ({"instruction_wording": {"wordings": " -> cube"}}, {}, "one phrase on each side"),
        ({"instruction_swapped": {"wordings": "pick up the part and put it in the bin"}}, {}, "no text that differs"),
        ({"instruction_empty": {}}, {"accept": {"success_at_least": 0.5}}, "takes no `accept`"),
        ({"instruction_empty": {}}, {"mirrors": "nominal"}, "takes no `mirrors`"),
        ({"instruction_empty": {}}, {"purpose": "data"}, "teach a policy not to listen"),
    ],
)
def test_a_wrong_scenario_is_refused(faults, keys, message):
    with pytest.raises(ValidationError, match=message):
        scenario(faults, **keys)


def test_a_stored_scenario_keeps_its_wordings():
    written = scenario({"instruction_wording": {"wordings": ["b", "a", "b"]}, "instruction_empty": {}})
    stored = Scenario.model_validate(written.model_dump(mode="json"), context={"stored": True})
    assert stored.faults == written.faults
    assert (
        stored.conditions
        == scenario({"instruction_empty": {}, "instruction_wording": {"wordings": ["a", "b"]}}).conditions
    )


def _entry(faults):
    written = scenario(faults)
    role = "inform" if written.probes_listening else "thresholds"
    limits = {"episodes": 100, "time_limit_s": 8, "success_at_least": 0.9, "violations_at_most": 0.05}
    return SuiteEntry(scenario=written, origin="library", role=role, why="", must_fix=False, incidents=(), **limits)


def _worded(*wordings, **values):
    return {"instruction_wording": {"wordings": list(wordings), **values}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (_worded("a", "b"), _worded("b", "a"), None),
        (_worded("a", "b"), _worded("a"), "loses 'b'"),
        (_worded("a"), _worded("a", "easy"), "gains 'easy'"),
        (_worded("a", onset_s=1), _worded("a"), "timing"),
        ({}, _worded("a"), "may be easier"),
        ({}, {"instruction_misheard": {"share": 0}}, "may be easier"),
        ({}, {"instruction_typos": {"share": 0.1}}, None),
        ({}, {"instruction_empty": {}}, "only informing"),
        ({"instruction_typos": {"share": 0.1}}, {"instruction_typos": {"share": 0.05}}, "milder"),
        ({"instruction_misheard": {"share": 0.1}}, {"instruction_misheard": {"share": 0.2}}, None),
    ],
)
def test_what_eases_a_scenario_is_a_weakening(before, after, expected):
    changes = weakenings([_entry(before)], [_entry(after)], specs())
    assert len(changes) == bool(expected)
    assert all(expected in change.text for change in changes)


@pytest.mark.parametrize(
    ("told", "probed", "count", "expected"),
    [
        (95, 3, 100, "listens"),
        (95, 93, 100, "ignores"),
        (3, 3, 3, "unclear"),
        (0, 0, 100, "unclear"),
        (950, 900, 1000, "ignores"),
    ],
)
def test_a_probe_is_read_against_the_scenario_with_the_same_other_faults(told, probed, count, expected):
    noise = {"sensor_noise": {"std": 0.001}}
    scenarios = [scenario({}, "plain"), scenario(noise, "noisy"), scenario(noise | {"instruction_empty": {}}, "mute")]
    rows = [
        {"scenario": name, "success": index < successes, "unreached_faults": 0}
        for name, successes in (("plain", 0), ("noisy", told), ("mute", probed))
        for index in range(count)
    ]
    [listening] = read_listening(scenarios, EPISODES.of(rows), 0.95)
    assert listening.control.id == "noisy"
    assert listening.reading == expected


@pytest.mark.parametrize("count", [10, 30, 100])
def test_a_reading_is_rarely_the_wrong_one(count):
    rng = np.random.default_rng(count)
    probe = scenario({"instruction_empty": {}})

    def share_read_as(reading, told_rate, probed_rate):
        draws = rng.binomial(count, [probed_rate, told_rate], (400, 2)).tolist()
        readings = [
            Listening(probe, probe, *(Rate.of(events, count, 0.95) for events in draw)).reading for draw in draws
        ]
        return readings.count(reading) / len(readings)

    for rate in (0.4, 0.9):
        assert share_read_as("listens", rate, rate) <= 0.05
        assert share_read_as("ignores", rate, rate / 2) <= 0.07
