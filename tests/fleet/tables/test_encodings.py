"""A table reads the same in every encoding that people save it in, or is refused with the key that fixes it."""

import gzip
import json
import random

import pytest

from simgate.errors import InputError
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.results.reading import read_results
from simgate.fleet.tables.formats import open_table
from simgate.system.hashing import hash_value
from simgate.system.text import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
WESTERN_NOTES = ["é", "café", "45 °C", "a – b", "5 €", "±0.5", "12 µs", "Größe", "lâchée", "ação", "1\u00a0000"]
RUSSIAN = "Робот уронил деталь при переносе"
JAPANESE = "ロボットが部品を落とした"
POLISH = "chwytak upuścił część"


def table_of(notes):
    return "trial,checkpoint,success,notes\n" + "".join(f"{n},v1,yes,{note}\n" for n, note in enumerate(notes, 1))


def short_and_long_columns(note):
    return [[note], [note] * 60, ["fine"] * 300 + [note] + ["fine"] * 300]


@pytest.fixture
def read_notes(tmp_path):
    def read(data, encoding=None, name="sheet.csv"):
        (tmp_path / name).write_bytes(data)
        with open_table(tmp_path / name, lambda cells: cells.count("notes"), encoding) as [sheet]:
            assert sheet.headers[0] == "trial"
            column = str(sheet.headers.index("notes"))
            return [note for batch in sheet.batches() for note in batch[column]]

    return read


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_detected_with_or_without_a_byte_order_mark(read_notes, encoding):
    for note in ["fine", "5 €", "à côté", "✓", "😀", RUSSIAN, JAPANESE]:
        for notes in short_and_long_columns(note):
            assert read_notes(table_of(notes).encode(encoding)) == notes


@pytest.mark.parametrize(("note", "encoding"), [*((note, "cp1252") for note in WESTERN_NOTES), (JAPANESE, "shift-jis")])
def test_a_windows_code_page_is_detected_from_a_single_cell(read_notes, note, encoding):
    for notes in short_and_long_columns(note):
        assert read_notes(table_of(notes).encode(encoding)) == notes
    assert decode(f"# {note}\r\ncandidate: v2\r\n".encode(encoding)) == f"# {note}\r\ncandidate: v2\r\n"


@pytest.mark.parametrize("rows", [1, 60])
def test_cyrillic_is_detected(read_notes, rows):
    assert read_notes(table_of([RUSSIAN] * rows).encode("cp1251")) == [RUSSIAN] * rows


def test_valid_utf8_is_never_taken_for_another_encoding():
    generator = random.Random(0)
    characters = "ab1 ,;#\n\x1béßñ°€±–═─✓❌😀ЖяΩ成功ロ한\u00a0\u200b"
    for _ in range(500):
        text = "".join(generator.choices(characters, k=generator.randint(0, 120)))
        assert decode(text.encode()) == text


@pytest.mark.parametrize(("note", "encoding"), [("café", "utf-8"), ("café", "cp1252")])
def test_the_first_non_ascii_byte_may_come_late(read_notes, note, encoding):
    notes = ["fine"] * 100_000 + [note]
    assert read_notes(table_of(notes).encode(encoding)) == notes


def test_json_and_packed_files_are_detected_too(read_notes):
    line = json.dumps({"trial": 1, "notes": RUSSIAN}, ensure_ascii=False) + "\n"
    assert read_notes((line * 2).encode("cp1251"), name="trials.txt") == [RUSSIAN] * 2
    assert read_notes(line.encode("utf-8-sig"), name="trials.txt") == [RUSSIAN]
    assert read_notes(gzip.compress(table_of([RUSSIAN]).encode("cp1251"))) == [RUSSIAN]


@pytest.mark.parametrize(
    ("note", "encoding"), [(POLISH, "cp1250"), ("да", "cp1251"), ("äöü", "cp1252"), ("抓取失败", "gbk")]
)
def test_a_named_encoding_reads_what_detection_cannot(read_notes, note, encoding):
    assert read_notes(table_of([note]).encode(encoding), encoding) == [note]


@pytest.mark.parametrize(("saved_as", "named"), [("cp1252", "utf-8"), ("utf-8", "utf-16")])
def test_a_file_that_does_not_fit_the_named_encoding_is_refused(read_notes, saved_as, named):
    with pytest.raises(InputError, match="Correct `encoding`"):
        read_notes(table_of(["café"]).encode(saved_as), named)


def test_a_file_that_is_cut_in_a_character_keeps_its_rows(read_notes):
    assert read_notes(table_of([RUSSIAN] * 2).encode()[:-2]) == [RUSSIAN, RUSSIAN[:-1] + "\ufffd"]


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", random.Random(0).randbytes(5000)], ids=["png", "noise"]
)
def test_a_binary_file_is_refused(read_notes, data):
    with pytest.raises(InputError, match="neither text"):
        read_notes(data)


def test_padding_after_the_last_line_is_not_taken_for_utf16(read_notes):
    for note in ["fine", "café", "café au lait", RUSSIAN]:
        for padding in (1, 2, 3, 4000, 4001):
            assert read_notes(table_of([note]).rstrip().encode() + bytes(padding)) == [note]


def test_the_key_reaches_the_reader_of_results(tmp_path):
    (tmp_path / "results.csv").write_bytes(table_of([POLISH]).encode("cp1250"))
    mapping = NO_MAPPING.with_overrides("results", ["task=pick", "encoding=cp1250"])
    [row] = read_results(tmp_path / "results.csv", mapping).rows
    assert row["notes"] == POLISH


@pytest.mark.parametrize("name", ["klingon", "base64", "undefined"])
def test_an_unknown_encoding_is_refused_by_name(name):
    with pytest.raises(InputError, match=f"--set encoding: unknown encoding '{name}'"):
        NO_MAPPING.with_overrides(None, [f"encoding={name}"])


def test_only_a_mapping_that_has_the_key_changes_its_hash():
    assert SourceMapping(kind="trials").sha256 == hash_value({"kind": "trials"})
    assert SourceMapping(kind="trials", encoding="cp1250").sha256 != hash_value({"kind": "trials"})
