"""Match a LeRobot policy's input features to a task's observations, and name what does not fit."""

import math
from collections.abc import Iterator, Mapping, Sequence

from simgate.arrays import INSTRUCTION
from simgate.errors import suggest
from simgate.policies.lerobot.pretrained import STATE, TASK, Feature, Pretrained, TrainingData
from simgate.tasks.spec import TaskSpec

FeatureSources = Mapping[str, Sequence[str]]
"""By input feature: the observations that are joined to make it. With none, the feature is left out."""

_CAMERA_PREFIX = "observation.images."
_ONLY_CAMERA = "observation.image"
_GYMNASIUM_NAMES = {STATE: "agent_pos", _ONLY_CAMERA: "pixels"}
"""The observations that LeRobot's evaluation takes these features from."""


def match_features(policy: Pretrained, task: TaskSpec, data: TrainingData) -> dict[str, list[str]]:
    """Return the sources of those features for which the task has an observation by a known name."""
    sources = {}
    for name, feature in policy.inputs.items():
        dataset_name = policy.dataset_names.get(name, name)
        if dataset_name == STATE:
            observations = _state_sources(feature, task, data)
        else:
            observations = _named_source(dataset_name, feature, task)
        if observations:
            sources[name] = observations
    if policy.has_tokenizer or (policy.may_read_task and task.has_instruction):
        sources[TASK] = [INSTRUCTION]
    return sources


def _named_source(name: str, feature: Feature, task: TaskSpec) -> list[str]:
    """Return the observation that Gymnasium's or simgate's own naming gives a feature, or nothing."""
    if name == _ONLY_CAMERA and len(_colour_images(task)) == 1:
        return _colour_images(task)
    candidates = [_GYMNASIUM_NAMES.get(name), name, name.removeprefix("observation.")]
    if name.startswith(_CAMERA_PREFIX):
        camera = name.removeprefix(_CAMERA_PREFIX)
        candidates += [f"pixels.{camera}", camera]
    offered = task.images if feature.is_camera else {**task.observations, **task.images}
    return [candidate for candidate in candidates if candidate and candidate in offered][:1]


def _state_sources(feature: Feature, task: TaskSpec, data: TrainingData) -> list[str]:
    """Return the observations in `observation.state`. In a dataset of simgate's, that joins several."""
    exported = list(dict.fromkeys(name.rpartition(".")[0] for name in data.state_names))
    if exported and set(exported) <= set(task.observations):
        return exported
    named = _named_source(STATE, feature, task)
    width = math.prod(feature.shape)
    if named and task.observations.get(named[0]) == width:
        return named
    is_of_other_observations = bool(exported) and not set(exported).isdisjoint(task.observations)
    if sum(task.observations.values()) == width and not is_of_other_observations:
        return list(task.observations)
    return named


def find_feature_mismatches(policy: Pretrained, sources: FeatureSources, task: TaskSpec) -> Iterator[str]:
    """Yield a message for each point on which the policy, its manifest's `features` and the task disagree."""
    for name, observations in sources.items():
        if name == TASK:
            if list(observations) not in ([], [INSTRUCTION]):
                yield f"features: {TASK} takes `{INSTRUCTION}`, and nothing else."
        elif name not in policy.inputs:
            yield f"features: the policy has no input '{name}'. {suggest(name, policy.inputs)}"
    if policy.has_tokenizer and TASK not in sources:
        yield f"features: the policy reads an instruction. Add `{TASK}: {INSTRUCTION}`."

    for name, feature in policy.inputs.items():
        observations = sources.get(name, ())
        if name not in sources or not (observations or feature.is_camera):
            yield _no_source_message(name, feature, task)
        elif observations and set(observations) <= set(task.observation_names):  # Another check names the rest.
            problem = _shape_problem(policy, feature, observations, task)
            if problem:
                yield f"features: {name} {problem}"

    if policy.action_width != task.actions.size:
        yield f"action: the policy gives {policy.action_width} values, and the task takes {task.actions.size}."


def _no_source_message(name: str, feature: Feature, task: TaskSpec) -> str:
    if feature.is_camera:
        offered = [f"{image} ({_size(task.images[image])})" for image in _colour_images(task)]
        wanted = f"an image of {_size(feature.shape[1:])}"
    else:
        offered = [f"{vector} ({width})" for vector, width in task.observations.items()]
        wanted = f"{math.prod(feature.shape)} values"
    if not offered:
        return f"features: the policy takes {name}, {wanted}, and the task has no observation of that kind."
    return (
        f"features: the policy takes {name}, {wanted}, and no observation is matched to it. The task offers "
        f"{', '.join(offered)}. Name it with --features {name}={'NAME' if feature.is_camera else 'NAME+NAME'}."
    )


def _shape_problem(policy: Pretrained, feature: Feature, observations: Sequence[str], task: TaskSpec) -> str | None:
    """Say how the observations differ from what the feature takes, as the rest of a sentence about it."""
    joined = " + ".join(observations)
    if feature.is_camera:
        if len(feature.shape) != 3 or feature.shape[0] != 3:
            return f"has the shape {feature.shape}, and simgate gives a LeRobot policy only colour cameras."
        if joined not in _colour_images(task):
            return f"takes one colour image, which {joined} is not."
        size = task.images[joined][:2]
        if size != feature.shape[1:] and not policy.resizes_images:
            return f"was trained at {_size(feature.shape[1:])} pixels, and the task's {joined} has {_size(size)}."
        return None

    if all(name in task.observations for name in observations):
        shape: tuple[int, ...] = (sum(task.observations[name] for name in observations),)
    elif joined in task.images:
        shape = task.images[joined]
    else:
        return f"takes numbers, and cannot be made of {joined}."
    if shape != feature.shape:
        return (
            f"has {'x'.join(map(str, feature.shape))} values, and the task's {joined} has {'x'.join(map(str, shape))}."
        )
    return None


def _colour_images(task: TaskSpec) -> list[str]:
    if task.views:
        return list(task.colour_views)
    return [name for name, shape in task.images.items() if shape[2:] == (3,)]


def _size(shape: Sequence[int]) -> str:
    """Write an image's height and width."""
    return "x".join(map(str, shape[:2]))
