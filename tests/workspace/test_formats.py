"""No release drops a stored name, and older formats still open."""

import json
import re
from typing import ClassVar

import polars as pl
import pytest
from pydantic import Field

from simgate.errors import InputError
from simgate.gate.criteria import AcceptanceCriteria
from simgate.workspace.documents import Document
from simgate.workspace.storage import Record, Table
from tests.support.episodes import scenario
from tests.support.gate_evidence import evidence
from tests.support.paths import PROJECT
from tests.support.stored_names import MODELS, frozen_names, keys_of, stored_names


def test_no_stored_name_has_gone_and_each_new_one_is_frozen():
    assert sorted(frozen_names() - stored_names()) == [], "Keep each of these, if need be as an alias."
    assert sorted(stored_names() - frozen_names()) == [], "Run `python -m tests.support.stored_names`."


def test_each_kind_of_record_is_among_the_frozen_names_and_has_its_migrations():
    source = "".join(path.read_text() for path in (PROJECT / "simgate").rglob("*.py"))
    records = [model for model in MODELS.values() if issubclass(model, Record)]
    assert set(re.findall(r"class (\w+)\(Record\)", source)) == {record.__name__ for record in records}
    for record in records:
        assert sorted(record.migrations) == list(range(1, record.model_fields["format"].default)), record


def test_a_field_that_is_renamed_in_the_code_keeps_its_stored_key(tmp_path):
    class Limits(Document):
        peak_force_n: float = Field(default=250.0, alias="force_limit_n")

    class Stored(Record):
        criteria: Limits = Field(alias="gate")

    (tmp_path / "old.json").write_text('{"format": 1, "gate": {"force_limit_n": 80}}')
    stored = Stored.read(tmp_path / "old.json")
    assert stored.criteria.peak_force_n == 80
    assert stored.model_dump() == {"format": 1, "gate": {"force_limit_n": 80}}
    assert "gate.force_limit_n" in keys_of(Stored)


def test_a_record_opens_though_a_fault_or_a_setting_in_it_is_unknown(tmp_path):
    standard = evidence(library=[scenario({"payload": {"mass_kg": 0.5}, "part_size": {"scale": 1.2}})]).criteria
    text = standard.model_dump_json()
    for old, new in {'"payload"': '"ballast"', '"scale":1.2': '"scale":99', '"force_limit_n"': '"most_n"'}.items():
        text = text.replace(old, new)
    (tmp_path / "standard.json").write_text(text)
    faults = AcceptanceCriteria.read(tmp_path / "standard.json").entries[0].scenario.fault_specs
    assert sorted(map(str, faults)) == ["ballast on part: mass_kg 0.5", "part_size on part: scale 99"]


class Reading(Record):
    format: int = 3
    migrations: ClassVar = {1: lambda old: {"cm": old["mm"] / 10}, 2: lambda old: {"m": old["cm"] / 100}}
    m: float


class Readings(Record):
    readings: tuple[Reading, ...]


def test_an_older_format_is_migrated_in_memory_and_only_a_newer_one_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "readings.json"

    def read(*readings):
        path.write_text(text := json.dumps({"format": 1, "readings": readings}))
        found = Readings.read(path).readings
        assert path.read_text() == text
        return found

    assert read({"format": 1, "mm": 500}, {"format": 2, "cm": 50}, {"format": 3, "m": 0.5}) == (Reading(m=0.5),) * 3
    with pytest.raises(InputError, match=r"readings\.json has format 4.*Upgrade simgate"):
        read({"format": 4})
    for unknown in (0, "1", True, None):
        with pytest.raises(InputError, match="simgate did not write it"):
            read({"format": unknown, "mm": 500})


def test_an_older_table_is_migrated_and_a_foreign_one_is_not_blamed_on_the_release(tmp_path):
    old = Table({"mm": pl.Float64})
    new = Table({"m": pl.Float64}, format=2, migrations={1: lambda table: table.select(m=pl.col("mm") / 1000)})
    old.write(old.of([{"mm": 500}]), tmp_path / "old.parquet")
    new.write(new.read(tmp_path / "old.parquet"), tmp_path / "new.parquet")
    assert new.read(tmp_path / "new.parquet")["m"].to_list() == [0.5]
    with pytest.raises(InputError, match="Upgrade simgate"):
        old.read(tmp_path / "new.parquet")
    pl.DataFrame({"m": [0.5]}).write_parquet(tmp_path / "foreign.parquet")
    with pytest.raises(InputError, match="simgate did not write it"):
        new.read(tmp_path / "foreign.parquet")
