"""How a task prepares its images is learnt from examples, and what is not understood is not guessed."""

import numpy as np
import pytest

from simgate.engines.image_fitting import find_stack, fit_normalisation

IMAGENET_MEAN = np.float32([0.485, 0.456, 0.406])
IMAGENET_STD = np.float32([0.229, 0.224, 0.225])


def noise(seed, height=6, width=9):
    """Return 8 frames that differ in the brightness of each channel."""
    rng = np.random.default_rng(seed)
    return (255.9 * rng.random((8, height, width, 3)) ** 8 ** rng.uniform(-1, 1, (8, 1, 1, 3))).astype(np.uint8)


def scaled(frames):
    return frames / np.float32(255)


def centred(frames):
    return scaled(frames) - scaled(frames).mean(axis=(1, 2), keepdims=True)


LINEAR = {
    "scaled": scaled,
    "centred": centred,
    "centred, channels first": lambda frames: np.moveaxis(centred(frames), 3, 1),
    "imagenet": lambda frames: (scaled(frames) - IMAGENET_MEAN) / IMAGENET_STD,
    "bgr bytes": lambda frames: np.moveaxis(frames[..., ::-1], 3, 1),
    "grey": lambda frames: scaled(frames).mean(axis=3, keepdims=True),
}
OTHER = {
    "standardised": lambda frames: centred(frames) / scaled(frames).std(axis=(1, 2), keepdims=True),
    "centred on the batch": lambda frames: scaled(frames) - scaled(frames).mean(axis=0),
    "clipped": lambda frames: centred(frames).clip(-0.6, 0.6),
    "gamma": lambda frames: scaled(frames) ** 1.01,
    "mirrored": lambda frames: scaled(frames)[:, :, ::-1],
    "resized": lambda frames: scaled(frames)[:, ::2, ::2],
    "another camera": lambda frames: scaled(noise(5)),
    "with another camera": lambda frames: scaled(np.concatenate([frames, noise(5)], axis=3)),
    "blank": lambda frames: np.ones(frames.shape, np.float32),
    "infinite": lambda frames: np.where(frames > 200, np.inf, scaled(frames)),
}


@pytest.mark.parametrize("prepare", LINEAR.values(), ids=LINEAR)
@pytest.mark.parametrize("size", [(6, 9), (3, 3)])
def test_a_normalisation_that_is_learnt_holds_for_other_frames(prepare, size):
    normalisation = fit_normalisation(noise(0, *size), prepare(noise(0, *size)))
    np.testing.assert_allclose(normalisation.apply(noise(1, *size)), prepare(noise(1, *size)), atol=3e-5)


@pytest.mark.parametrize("prepare", OTHER.values(), ids=OTHER)
def test_other_arithmetic_matches_nothing(prepare):
    assert fit_normalisation(noise(0), prepare(noise(0))) is None


@pytest.mark.parametrize("count", [1, 2, 4, 7])
@pytest.mark.parametrize(
    ("lay_out", "axis"),
    [(lambda frames: frames, 3), (lambda frames: np.moveaxis(frames, 3, 1), 1), (lambda frames: frames[:, None], 1)],
    ids=["channels last", "channels first", "history"],
)
def test_a_stack_is_found_and_can_be_continued(lay_out, axis, count):
    frames = [lay_out(noise(seed)) for seed in range(4)]
    ticks = [[max(tick - age, 0) for age in reversed(range(count))] for tick in range(4)]
    stacks = [np.concatenate([frames[tick] for tick in shown], axis) for shown in ticks]
    stack = find_stack(stacks)
    assert stack.frame_count == count
    assert np.array_equal(stack.newest(stacks[2]), frames[2])
    assert np.array_equal(stack.next_stack(stacks[2], frames[3]), stacks[3])
    assert np.array_equal(stack.first_stack(stacks[0], frames[1]), np.concatenate([frames[1]] * count, axis))


def test_a_still_image_is_no_stack():
    assert find_stack([np.zeros((2, 4, 4, 6))] * 3).frame_count == 1
