"""Each of an ONNX model's inputs gets the right image, in the right form, or the model is refused."""

import numpy as np
import onnx
import pytest

from simgate.errors import InputError
from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy


def write_model(folder, shapes, action_width=2):
    """Write a model with these inputs, whose action is the first values of its images, one after another."""
    inputs = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    images = [name for name, shape in shapes.items() if len(shape) > 2]
    width = action_width // len(images)
    nodes = "".join(
        f"{name}_flat = Flatten ({name})\n{name}_first = Slice ({name}_flat, zero, width, one)\n" for name in images
    )
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        policy ({inputs}) => (float[1, {action_width}] actions)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] width = {{{width}}}> {{
            {nodes}
            actions = Concat <axis = 1> ({", ".join(f"{name}_first" for name in images)})
        }}""")
    onnx.save(model, folder / "policy.onnx")


def load_with_prepared(folder, images):
    return load_policy(PolicySpec("onnx", str(folder), "policy.onnx", {}, 2, images=images, prepared_images=[*images]))


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["wrist", "base"], [2, 1]), (["wrist.rgb", "rgb"], [2, 1]), (["front", "hand"], [1, 2])],
    ids=["by name", "by group", "in order"],
)
def test_images_are_paired_with_inputs_by_name_then_by_group_then_in_order(tmp_path, names, expected):
    write_model(tmp_path, {"obs": [1, 0], "base": [1, 3, 4, 4], "wrist": [1, 3, 4, 4]})
    policy = load_with_prepared(tmp_path, dict.fromkeys(names, (3, 4, 4)))
    observations = {name: np.full((1, 3, 4, 4), number + 1.0) for number, name in enumerate(names)}
    assert policy.act(np.arange(1), observations).tolist() == [expected]


@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 5, 3), (3, 3, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_prepared_image_is_neither_scaled_nor_transposed(tmp_path, shape, dtype):
    write_model(tmp_path, {"camera": [1, *shape]})
    image = np.arange(np.prod(shape), dtype=dtype).reshape(1, *shape)
    assert load_with_prepared(tmp_path, {"image": shape}).act(np.arange(1), {"image": image}).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"camera": [1, 4, 5, 3]}, r"as \[batch, 3, 4, 5\], which is how the task prepares image"),
        ({"obs": [1, 2], "camera": [1, 3, 4, 5]}, r"takes obs as \[1, 2\], and its manifest lists only images"),
        ({"base": [1, 3, 4, 5], "wrist": [1, 3, 4, 5]}, "List one image for each input that is an image"),
    ],
)
def test_a_model_whose_inputs_do_not_fit_its_images_is_refused(tmp_path, shapes, message):
    write_model(tmp_path, shapes)
    with pytest.raises(InputError, match=message):
        load_with_prepared(tmp_path, {"image": (3, 4, 5)})


def test_an_input_that_is_named_after_one_of_the_tasks_images_does_not_get_another(workspace, simgate, tmp_path):
    write_model(tmp_path, {"rgb": [1, 1, 96, 96]}, action_width=5)
    answer = simgate(
        "checkpoints", "add", tmp_path / "policy.onnx", "--task", "ur3-pick-place", "--observations", "depth"
    )
    assert answer.status == 2 and "takes the image 'rgb', and the manifest lists 'depth'" in answer["error"]


def test_a_model_may_take_a_prepared_images_last_channels_first(tmp_path):
    write_model(tmp_path, {"camera": [1, 3, 4, 5]})
    image = np.arange(60, dtype=np.float32).reshape(1, 4, 5, 3)
    assert load_with_prepared(tmp_path, {"image": (4, 5, 3)}).act(np.arange(1), {"image": image}).tolist() == [[0, 3]]
