"""params.yaml is read as any editor saves it, and a mistake in it is refused with its cause."""

import pytest

from simgate.errors import InputError
from simgate.workspace import documents
from simgate.workspace.settings import Settings
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params


def load(tmp_path, data):
    path = tmp_path / "params.yaml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return documents.load(path, Settings)


def test_the_handed_out_params_state_the_defaults():
    handed_out = documents.load(PROJECT / "params.yaml", Settings)
    own = {"candidate": True, "baseline": True, "paths": True, "cell": {"safety_layer"}}
    own["gate"] = {"trials": {"session_correlation", "second_stage"}}  # An older workspace must keep its verdicts.
    assert not handed_out.cell.safety_layer.limits
    assert handed_out.model_dump(exclude=own) == Settings().model_dump(exclude=own)


def test_a_mistyped_key_gets_its_line_and_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"params.yaml:4: gate.trials.per_stratun: .*Did you mean 'per_stratum'\?"):
        load(tmp_path, "candidate: a\ngate:\n  trials:\n    per_stratun: 5\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("gate:\n  confidence: 95\n", r":2: gate.confidence: found 95"),
        ("suite: {episodes: true}\n", "takes a number"),
        ("suite: {success_at_least: .nan}\n", "finite"),
        ("gate: {confidence: 0.9}\ngate: {confidence: 0.6}\n", "duplicate key"),
        ("gate:\n\tconfidence: 0.9\n", "not tabs"),
        ("format: 2\n", "format"),
        ("- a\n- b\n", "key: value"),
        ("gate: {trials: {per_stratum: 80}}\n", "at least per_stratum"),
        ("a: " + "[" * 500 + "]" * 500, "nested"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 30)), "more than"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_any_editor_gives_the_same_settings(tmp_path, encoding):
    text = "# réglages\r\ncandidate: v2\r\ngate:\r\n  confidence: 0.99\r\n"
    found = load(tmp_path, text.encode(encoding))
    assert (found.candidate, found.gate.confidence) == ("v2", 0.99)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("cron", "0 25 * * *", "Bad hour"),
        ("cron", "nightly", "five fields"),
        ("timezone", "Europe/Berln", "Europe/Berlin"),
    ],
)
def test_a_bad_schedule_is_refused_by_line(workspace, simgate, key, value, said):
    set_params(workspace.root, **{f"serve__{key}": value})
    answer = simgate("serve")
    assert answer.status == 2 and said in answer["error"] and "params.yaml:" in answer["error"]
