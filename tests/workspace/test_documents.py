"""A long YAML file means what a short one does, though another parser reads it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.errors import InputError
from simgate.workspace import documents

PADDING = "#" * documents.LONG_TEXT_CHARACTERS + "\n"
LONGER_PADDING = "#" * 100_000 + "\n"
SCALARS = st.sampled_from(
    ["no", "on", "1e-3", "010", "0o10", "1_000", "1:30", "~", "2026-01-05", "'1'", "!!str 1", "! 1", "a:b", "é", ".inf"]
)
FLOW = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda item: f"{{key: {item}}}")
    ),
    max_leaves=5,
)


def parse(path, text):
    path.write_text(text, encoding="utf-8")
    return documents.parse_all(path)


@given(FLOW, FLOW)
def test_both_parsers_give_the_same_values_and_lines(tmp_path, first, second):
    text = f"base: &base\n  a: {first}\nmore:\n  <<: *base\n  b:\n  - x\n  - {second}\n"
    text += f"note: |\n  two\n  lines\n---\n{first}\n"
    short = parse(tmp_path / "a.yaml", text)
    long = parse(tmp_path / "a.yaml", text + PADDING)
    assert [document.value for document in long] == [document.value for document in short]
    assert long[0].line_of(["more", "b", 1]) == 7


@pytest.mark.parametrize("line", ["a: [::1, b?c]", "a: &x.y 1", '{"a": "\\ud83d\\ude00"}', "%YAML 1.1\n---\na: no"])
def test_forms_of_one_version_of_yaml_keep_their_meaning(tmp_path, line):
    assert parse(tmp_path / "a.yaml", f"{line}\n{LONGER_PADDING}")[0].value == parse(tmp_path / "a.yaml", line)[0].value


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: 1\na: 2\n", "a.yaml:3: not valid YAML: found duplicate key"),
        ("a:\n\tb: 1\n", "a.yaml:3: .* Indent with spaces"),
        ("a: *gone\n", "a.yaml:2: not valid YAML: found undefined alias"),
        ("a: b: c\n", "a.yaml:2: not valid YAML"),
        ("a: \x01\n", "not valid YAML: unacceptable character"),
        ("[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("a: &a [*a]\n", "nested more than 32 deep"),
        ("- 1\n" * 1001, "more than 1,000 values"),
    ],
    ids=range(8),
)
def test_a_long_file_is_refused_with_its_cause(tmp_path, monkeypatch, text, complaint):
    monkeypatch.setattr(documents, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match=complaint):
        parse(tmp_path / "a.yaml", LONGER_PADDING + text)


def test_only_the_first_of_very_many_problems_are_listed(tmp_path):
    class Counts(documents.Document):
        counts: list[int]

    (document,) = parse(tmp_path / "a.yaml", "counts:\n" + "- many\n" * 80)
    with pytest.raises(InputError, match=r"a\.yaml:51: counts\.49: .*\n.*and 30 more\.$"):
        document.validate(Counts)
