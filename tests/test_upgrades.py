"""A later release that changes a task or a fault on purpose, and the names and formats that no release may change."""

import ast
import json
import re
import shutil
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import packages_distributions
from typing import ClassVar

import polars as pl
import pytest
from frozen_workspaces import thaw
from made_evidence import checkpoint, decided, episodes, evidence, trials
from made_ledger import night
from pydantic import Field
from stored_names import MODELS, frozen_names, keys_of, stored_names
from support import PROJECT, TASK, scenario

from simgate.errors import InputError
from simgate.evidence.audit.comparison import EXACT, ROUNDED, compare
from simgate.faults import physical
from simgate.faults.base import Draw, FaultDraw
from simgate.gate.checks import check as checks
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.decision import decide
from simgate.gate.rates import with_violations
from simgate.policies.identity import checkpoint_id
from simgate.policies.manifest import Manifest, ManifestChunk, ManifestServer
from simgate.rollout.keys import context_key, dataset_spelling, episode_key
from simgate.rollout.loop import monitors
from simgate.rollout.runtime import Runtime
from simgate.rollout.table import EPISODES, digest
from simgate.scenarios import growth
from simgate.tasks.zoo import zoo_task
from simgate.workspace.documents import Document
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import Record, Table
from simgate.workspace.versions import Version

SECOND = Version(2, {2: "It now has more to it."})


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    frozen = thaw("built-in-task", tmp_path)
    monkeypatch.chdir(frozen.root)
    return frozen


@pytest.mark.slow
def test_a_changed_fault_warns_and_runs_only_its_own_episodes_again(frozen, simgate, monkeypatch, capsys):
    shutil.rmtree(frozen.root / ".simgate" / "episodes")  # Another kind of processor may have stored them.
    before = night(frozen.root, "v2").decision
    monkeypatch.setattr(physical.Payload, "version", SECOND)
    said = "simgate has changed the fault payload from version 1 to 2. It now has more to it."
    assert said in simgate("approve", "last")["error"]

    again = simgate("audit", "reproduce", before.id)
    assert (again.status, again["verdict"], again["needs_release"]) == (
        0,
        "ship",
        before.runtimes[TASK].versions["simgate"],
    )
    stored = EPISODES.read(frozen.root / "results" / "episodes.parquet")
    loaded = stored.filter(pl.col("faults").str.contains("payload"))
    assert again["episodes"] == {"exact": len(stored) - len(loaded), "statistical": 0}

    after = night(frozen.root, "v2").decision
    assert f" {loaded['key'].n_unique()} episodes run" in capsys.readouterr().err
    [warning] = [check for check in after.checks if check.kind == "upgrade"]
    assert (after.verdict, warning.name, warning.status) == ("ship", "upgrade/fault/payload", "warn")
    assert said in warning.reason


@pytest.mark.slow
def test_a_decision_on_episodes_that_another_machine_stored_reproduces_within_rounding(frozen, simgate):
    decision = night(frozen.root, "v2").decision
    assert decision.runtimes[TASK].mixed_processors
    assert simgate("audit", "reproduce", decision.id)["differences"] == []


def test_an_old_decision_is_judged_by_the_task_that_it_had_and_names_its_release(frozen, simgate, monkeypatch):
    stricter = replace(zoo_task(TASK).spec, penetration_m=1e-9, monitors=(), time_limit_s=9.0)
    monkeypatch.setattr(zoo_task(TASK), "version", SECOND)
    monkeypatch.setattr(zoo_task(TASK), "spec", stricter)
    for answer in frozen.decisions[1:3]:
        again = simgate("audit", "reproduce", answer["decision"])
        assert (again.status, again["verdict"], again["rerun"]) == (0, answer["verdict"], None)
        assert again["needs_release"] == "0.1.0" and "needs simgate 0.1.0 (build ee55902b22e5)" in again["notes"][-1]


def test_an_old_ship_can_be_approved_after_an_upgrade_unless_the_gates_rules_changed(frozen, simgate, monkeypatch):
    night(frozen.root, "v2")
    monkeypatch.setattr("simgate.rollout.runtime.__version__", "9.0.0")
    with monkeypatch.context() as later:
        later.setattr(checks, "VERSION", Version(99, dict.fromkeys(range(2, 100), "")))
        assert "changed the gate's rules" in simgate("approve", "last")["error"]
    assert simgate("approve", "last")["production"] == {TASK: "v2"}


def statuses_after(shipped, **keys):
    decision = decide(replace(evidence(**keys), shipped=ShippedCriteria(standards=(shipped,))), GateSettings())
    return {
        check.name.partition("/chg")[0]: check.status
        for check in decision.checks
        if check.kind in ("weakened", "upgrade")
    }


def test_a_tasks_new_time_limit_only_warns_and_the_teams_own_still_holds(monkeypatch):
    shipped = evidence().standard
    hurried = evidence(library=[scenario(name="nominal", mirrors="nominal", time_limit_s=5.0)]).standard
    monkeypatch.setattr(zoo_task(TASK), "spec", replace(zoo_task(TASK).spec, time_limit_s=8.0))
    assert statuses_after(shipped) == {"weakened": "hold"}
    monkeypatch.setattr(zoo_task(TASK), "version", SECOND)
    assert statuses_after(shipped) == {f"upgrade/task/{TASK}": "warn"}
    assert statuses_after(hurried) == {f"upgrade/task/{TASK}": "warn", "weakened": "hold"}


def test_new_provisional_scenarios_only_warn_while_each_incident_keeps_one(monkeypatch):
    incidents = [{"id": "F-1", "mode": "grip_loss", "must_fix": False}]
    shipped = evidence(incidents=incidents).standard
    milder = replace(growth._RECIPES["grip_loss"], usual={"friction": {"coefficient": 0.7}})
    monkeypatch.setitem(growth._RECIPES, "grip_loss", milder)
    assert statuses_after(shipped, incidents=incidents) == {"weakened": "hold"}
    monkeypatch.setattr(growth, "VERSION", SECOND)
    assert statuses_after(shipped, incidents=incidents) == {"upgrade/provisional-scenarios": "warn"}
    assert statuses_after(shipped)["weakened"] == "hold"


def test_a_new_version_of_what_the_suite_does_not_use_says_nothing(monkeypatch):
    shipped = evidence().standard
    monkeypatch.setattr(physical.Payload, "version", SECOND)
    assert statuses_after(shipped) == {}
    monkeypatch.setattr(monitors, "VERSION", SECOND)
    assert statuses_after(shipped) == {"upgrade/monitors": "warn"}


def test_a_key_follows_the_declared_versions_and_nothing_else_of_simgate():
    draw = Draw(1, (FaultDraw("payload", "part", {"mass_kg": 1.0}),))

    def key(behaviour, release="0.2.0"):
        runtime = Runtime(
            engine="mujoco", device="cpu", repeats="exact", versions={"simgate": release}, behaviour=behaviour
        )
        return episode_key(runtime, context_key(runtime, checkpoint("new")), draw)

    assert key({}) == key({"monitors": 1, "fault/friction": 2}, release="9.0.0")
    raised = ("monitors", "loop", "engine/mujoco", f"task/{TASK}", "fault/payload")
    assert len({key({}), *(key({part: 2}) for part in raised)}) == 6


def test_a_dataset_follows_the_versions_of_its_own_faults_alone():
    def spelling(behaviour):
        runtime = Runtime(engine="mujoco", device="cpu", repeats="exact", versions={}, behaviour=behaviour)
        return dataset_spelling(runtime, {"payload"})

    assert spelling({"fault/friction": 2}) == spelling({})
    assert spelling({"fault/payload": 2}) != spelling({})
    assert spelling({"loop": 2}) != spelling({})


def test_a_new_monitor_changes_no_digest():
    stored = EPISODES.of(episodes("new", count=5, failures=2))
    assert digest(stored.with_columns(slips=1)) == digest(stored)
    assert digest(stored).startswith("14a01367f00c")


def test_an_earlier_look_at_the_trials_is_found_whatever_its_check_was_called():
    first = decided(real=trials("new", 18, 2))
    renamed = tuple(check.model_copy(update={"name": f"once-{check.name}"}) for check in first.checks)
    later = {"real": trials("new", 18, 2) + trials("new", 80, batch=2), "rules": {"per_stratum": 60}}
    assert decided(**later).verdict == "ship"
    assert decided(**later, earlier=[first.model_copy(update={"checks": renamed})]).verdict == "insufficient"


def test_episodes_from_another_kind_of_processor_may_round_otherwise_and_no_more():
    def differences(repeats, **changes):
        stored = EPISODES.of(episodes("new", count=20, failures=2))
        tables = [with_violations(table, GateSettings()) for table in (stored, stored.with_columns(**changes))]
        return compare(tables[0].with_columns(repeats=pl.lit(repeats)), tables[1], 0.95).differences

    assert differences(ROUNDED, peak_force_n=10.01) == differences(EXACT) == []
    assert differences(EXACT, peak_force_n=10.01) and differences(ROUNDED, peak_force_n=999.0)
    assert differences(ROUNDED, success=pl.col("success").reverse())


def test_no_stored_name_has_gone_and_each_new_one_is_frozen():
    assert sorted(frozen_names() - stored_names()) == [], "Keep each of these, if need be as an alias."
    assert sorted(stored_names() - frozen_names()) == [], "Run `python tests/stored_names.py`."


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
    standard = evidence(library=[scenario({"payload": {"mass_kg": 0.5}, "part_size": {"scale": 1.2}})]).standard
    text = standard.model_dump_json()
    for old, new in {'"payload"': '"ballast"', '"scale":1.2': '"scale":99', '"force_limit_n"': '"most_n"'}.items():
        text = text.replace(old, new)
    (tmp_path / "standard.json").write_text(text)
    faults = AcceptanceCriteria.read(tmp_path / "standard.json").entries[0].scenario.fault_specs
    assert sorted(map(str, faults)) == ["ballast on part: mass_kg 0.5", "part_size on part: scale 99"]


LABELS = {
    Manifest: {"format", "tasks", "description", "source", "trained_on", "reordered", "units", "action", "control_hz"},
    ManifestServer: {
        "address",
        "replicas",
        "in_flight",
        "batch",
        "timeout_s",
        "start_timeout_s",
        "token_env",
        "arrays",
    },
    ManifestChunk: set(),
}
"""The keys of a manifest that change no action."""


def test_each_key_of_a_manifest_is_part_of_the_checkpoints_id_or_is_known_to_change_no_action():
    served = Manifest(task=TASK, kind="openpi", observations=["tool_pos"], server={"command": "serve {port}"})

    def edited(model, key):
        if model is Manifest:
            return served.model_copy(update={key: {"server": None, "chunk": ManifestChunk(run=3)}.get(key, "other")})
        place = "server" if model is ManifestServer else "chunk"
        return served.model_copy(update={place: getattr(served, place).model_copy(update={key: "other"})})

    for model, labels in LABELS.items():
        ids = {key: checkpoint_id("files", [edited(model, key)]) for key in model.model_fields.keys() - {"known_as"}}
        assert {key for key, sha256 in ids.items() if sha256 == checkpoint_id("files", [served])} == labels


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


def test_each_package_that_is_imported_is_declared_and_dvc_has_a_ceiling():
    def plain(requirement):
        return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())

    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    declared = {
        plain(entry): entry
        for entries in (project["dependencies"], *project["optional-dependencies"].values())
        for entry in entries
    }
    imported = set()
    for path in (path for folder in ("simgate", "flows", "stages") for path in (PROJECT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    packages = packages_distributions()
    # torch is the team's own, in the interpreter that runs a TorchScript policy or Isaac Lab.
    others = imported - sys.stdlib_module_names - {"simgate", "torch"}
    assert {name for name in others if declared.keys().isdisjoint(map(plain, packages[name]))} == set()
    assert all("<" in declared[name] for name in ("dvc", "dvc-data", "dvc-objects"))
