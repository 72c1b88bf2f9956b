"""Two sets of answers from one model are not told apart, whatever its noise, and those from two models are."""

import numpy as np
import pytest

from simgate.stats.answers import answers_differ, p_value, tells_requests_apart

SHAPE = (8, 6, 7)
NOISES = {
    "normal": lambda rng: rng.normal(size=SHAPE),
    "heavy tails": lambda rng: rng.standard_cauchy(SHAPE),
    "two modes that move all values": lambda rng: np.broadcast_to(rng.choice([-1.0, 1.0], (8, 6, 1)), SHAPE),
    "rare outliers": lambda rng: rng.normal(size=SHAPE) * np.where(rng.random((8, 6, 1)) < 0.1, 30, 0.1),
}


def means(seed=0):
    return np.random.default_rng(seed).normal(size=(8, 1, 7)) * np.ones(SHAPE)


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_the_p_value_is_valid_for_any_noise(noise):
    rng = np.random.default_rng(1)
    p_values = np.array([p_value(means() + noise(rng), means() + noise(rng)) for _ in range(100)])
    assert np.mean(p_values <= 0.1) <= 0.18 and p_values.min() > 1e-4


def test_a_shift_of_a_few_deviations_is_found_even_in_one_value_of_a_small_unit():
    rng = np.random.default_rng(2)
    units = np.array([1e-3, 1, 1, 1, 1, 1, 255])
    first, second = ((means() + 0.1 * rng.normal(size=SHAPE)) * units for _ in range(2))
    assert not answers_differ(first, second)
    second[..., 0] += 1e-3
    assert answers_differ(first, second)


def test_without_noise_one_changed_answer_is_enough_and_rounding_is_not():
    changed = means()
    changed[3, :, 2] += 0.05
    assert answers_differ(means(), changed)
    assert not answers_differ(means(), means() * (1 + 2**-9))
    assert not answers_differ(np.full(SHAPE, 3.0), np.full(SHAPE, 3.003))
    assert answers_differ(means(), means()[..., :5])


@pytest.mark.parametrize(
    ("signal", "noise", "is_telling"), [(1, 0, True), (1, 0.3, True), (1, 5, False), (0, 0, False)]
)
def test_answers_that_are_too_noisy_or_all_alike_cannot_tell_a_model(signal, noise, is_telling):
    answers = signal * means() + noise * np.random.default_rng(3).normal(size=SHAPE)
    assert tells_requests_apart(answers) == is_telling
