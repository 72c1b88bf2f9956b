"""A recorded decision can be shown, traced, reproduced, approved and revoked."""

import shutil
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from simgate.evidence.aliases import Aliases
from simgate.evidence.audit.approval import reasons_it_is_stale
from simgate.evidence.audit.comparison import STATISTICAL, compare_episodes
from simgate.evidence.due import due_tonight
from simgate.evidence.ledger import append_record, open_ledger
from simgate.evidence.notices import post_verdict
from simgate.evidence.statements import ApprovalEvent, RevocationEvent
from simgate.evidence.store import open_evidence_store
from simgate.rollout.table import EPISODES
from simgate.system.hashing import hash_file
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import column, command, commit, git
from tests.support.decisions import MARKUP, MODEL, night
from tests.support.workspaces import (
    TASK,
    copy_checkpoints,
    flip_a_byte,
    set_params,
    trial_sheet,
    write_files,
    write_scenario,
)


def test_a_decision_shows_all_that_it_rested_on(story, simgate):
    first, last = simgate("audit", "show", story.first.id[11:17]), simgate("audit", "show", "last")
    assert (first.status, first["verdict"], first["aliases"], first["digest"]) == (
        0,
        "ship",
        ["production"],
        story.first.digest,
    )
    assert first["git"] == {"commit": git(story.root, "rev-parse", "HEAD~2").strip(), "dirty": False, "changed": []}
    assert last["git"]["dirty"] and "scenarios/slow-network.yaml" in last["git"]["changed"]
    assert column(first["approvals"], "text") == ["Safety approved v1."] and last["baselines"][TASK]["name"] == "v1"
    fixed = {one["path"]: one["sha256"] for one in first["sources"]} | {
        one["source"]: one["sha256"] for one in first["deliveries"]
    }
    for path in ("checkpoints/v1/manifest.yaml", "params.yaml", "scenarios/nominal.yaml", "inbox/reports.csv"):
        assert fixed[path] == hash_file(story.root / path)
    assert {"simgate", "mujoco"} < first["versions"].keys() and len(
        git(story.root, "log", "--oneline").splitlines()
    ) == 3
    flip_a_byte(story.root / "decisions" / story.first.id / "decision.json")
    altered = simgate("audit", "show", story.first.id)
    assert altered.status == 10 and "checks" not in altered.json
    assert "no decision 'abcdef'" in simgate("audit", "show", "abcdef")["error"]


def test_a_trace_runs_both_ways(story, simgate):
    everyone = [story.first.id, story.held.id, story.last.id]
    incident = simgate("audit", "trace", "F-7")
    assert (incident["source"][0]["source"], incident["source"][0]["row"]) == ("inbox/reports.csv", 2)
    assert MARKUP in (story.root / incident["source"][0]["kept"]).read_text()
    assert column(incident["decisions"], "decision") == everyone and column(incident["episodes"], "episodes") == [4] * 3
    checkpoint = simgate("audit", "trace", "v1")
    assert column(checkpoint["roles"], "role") == ["candidate", "baseline", "baseline"]
    assert column(checkpoint["incidents"], "id") == [incident["id"]] and column(checkpoint["trials"], "trials") == [60]
    assert column(checkpoint["aliases"], "alias") == ["production"]
    held = simgate("audit", "trace", "slow-network")["episodes"][0]
    episode = simgate("audit", "trace", held["failures"][0])
    assert (held["status"], episode["episode"][0]["checkpoint"]) == ("hold", "fast")
    assert column(episode["decisions"], "decision") == [story.held.id]
    assert set(column(simgate("audit", "trace", "collision")["scenarios"], "scenario")) == {"nominal", "slow-network"}
    for name in ("101", "v2.csv"):
        assert simgate("audit", "trace", name)["decisions"][-1]["decision"] == story.last.id
        assert story.first.id not in column(simgate("audit", "trace", name)["decisions"], "decision")
    assert simgate("audit", "trace", story.held.id)["kind"] == "decision"
    assert simgate("audit", "trace", MARKUP).status == 2


@pytest.mark.slow
def test_a_fresh_clone_and_the_remote_reproduce_an_old_decision(story, simgate, tmp_path):
    write_scenario(story.root, "nominal", faults={"command_latency": {"seconds": 0.3}})
    git(story.root, "rm", "-r", "checkpoints/v1")
    commit(story.root)
    git(story.root.parent, "clone", "cell", "clone")
    shutil.rmtree(story.root / ".dvc")
    clone = story.root.with_name("clone")
    answer = command(clone, "audit", "reproduce", story.first.id, SIMGATE_SIGNING_KEY="", HOME=str(tmp_path))
    assert (answer.status, answer["verdict"], answer["digest"]) == (0, "ship", story.first.digest)
    assert answer["rerun"]["id"] == story.first.id and answer["episodes"] == {"exact": 84, "statistical": 0}
    assert not git(clone, "status", "--porcelain")
    assert command(clone, "audit", "reproduce", story.held.id, "--no-rerun")["recomputed"]["id"] == story.held.id


@pytest.mark.slow
def test_episodes_that_come_out_otherwise_are_not_reproduced(story, simgate):
    stored = story.root / "results" / "episodes.parquet"
    shutil.rmtree(story.root / ".simgate" / "episodes")

    def forge():
        EPISODES.write(EPISODES.read(stored).with_columns(success=True, drops=0, contacts=0, peak_force_n=1.0), stored)

    forged = night(story.root, "fast", after_rollout=forge).decision
    assert "hold" not in {check.status for check in forged.checks if check.kind == "violations"}
    answer = simgate("audit", "reproduce", "last")
    assert answer.status == 10 and any(
        "In slow-network (gate), fast did not repeat" in one for one in answer["differences"]
    )


def test_episodes_that_repeat_only_statistically_are_compared_by_their_rates():
    rng = np.random.default_rng(0)

    def drawn(*rates):
        labels = {
            "task": "t",
            "checkpoint": "c",
            "checkpoint_sha256": "c",
            "use": "gate",
            "violation": False,
            "repeats": STATISTICAL,
        }
        return pl.concat(
            pl.DataFrame({"index": range(200), "success": rng.random(200) < rate, "scenario": f"s{place}", **labels})
            for place, rate in enumerate(rates)
        ).with_columns(error=pl.lit(None, pl.String))

    assert sum(bool(compare_episodes(drawn(*[0.8] * 5), drawn(*[0.8] * 5), 0.95).differences) for _ in range(40)) <= 2
    comparison = compare_episodes(drawn(0.8, 0.9), drawn(0.8, 0.6), 0.95)
    [said] = comparison.differences
    assert said.startswith("In s1") and (comparison.exact, comparison.statistical) == (0, 400)


def test_an_approval_moves_production_and_a_revocation_moves_it_back(story, simgate):
    assert story.aliases() == {"cleared": "v2", "production": "v1"}
    assert "no approval that stands" in simgate("approve", "last", "--revoke", "--reason", "x")["error"]
    assert simgate("approve", "last", "--by", MARKUP)["production"] == {TASK: "v2"}
    assert story.aliases()["production"] == "v2" and "approved already" in simgate("approve", "last")["error"]
    assert "needs --reason" in simgate("approve", "last", "--revoke")["error"]
    assert simgate("approve", "last", "--revoke", "--reason", "It hums.")["production"] == {TASK: "v1"}
    assert story.aliases()["production"] == "v1" and simgate("audit", "verify")["ok"]
    assert column(simgate("audit", "show", "last")["approvals"], "kind") == ["approval", "revocation"]
    assert "It hums. To approve it again, give --reason" in simgate("approve", "last")["error"]
    assert (
        any(one.kind == "revoked" for one in night(story.root, "v2").decision.checks)
        and "cleared" not in story.aliases()
    )


@pytest.mark.slow
def test_a_run_that_comes_back_to_an_earlier_decision_is_the_last_one(story, simgate):
    write_files(
        story.root,
        {"scenarios/nominal.yaml": (nominal := (story.root / "scenarios/nominal.yaml").read_text()) + "episodes: 70\n"},
    )
    weak = night(story.root, "v2").decision
    assert weak.verdict == "hold" and "cleared" not in story.aliases()
    write_files(story.root, {"scenarios/nominal.yaml": nominal})
    back = night(story.root, "v2").decision
    assert back.verdict == "ship" and story.aliases()["cleared"] == "v2"
    night(story.root, "fast")
    assert night(story.root, "v2").decision.id == back.id == simgate("approve", "last")["decision"]
    write_files(story.root, {"scenarios/nominal.yaml": nominal + "episodes: 70\n"})
    held = night(story.root, "v2")
    assert "cleared" not in story.aliases() and "v2 is in production, and has been held" in held.published.messages[0]
    assert simgate("audit", "verify")["problems"] == []


@pytest.mark.parametrize("first", ["revocation", "approval"])
def test_a_revocation_outlasts_an_approval_on_another_branch(story, first):
    workspace = WorkspaceFolder(story.root)
    subject = (
        open_ledger(workspace)
        .find_decision(story.first.id)
        .event.model_dump(include={"decision", "candidate", "sha256", "tasks"})
    )
    branches = {
        "revocation": [RevocationEvent(**subject, by="Ann", reason="It struck someone.")],
        "approval": [ApprovalEvent(**subject, by="Bob", reason=str(n), overrides=None) for n in range(3)],
    }
    for ledger, name in [(open_ledger(workspace), name) for name in sorted(branches, key=lambda name: name != first)]:
        for event in branches[name]:
            append_record(workspace, ledger, event)
    merged = open_ledger(workspace)
    assert Aliases(merged.trusted_records()).production(TASK) is None
    append_record(workspace, merged, branches["approval"][0])
    assert Aliases(open_ledger(workspace).trusted_records()).production(TASK).by == "Bob"


def test_a_checkout_with_other_line_ends_verifies(story, simgate, monkeypatch):
    git(story.root.parent, "clone", "-c", "core.autocrlf=true", "cell", "clone")
    monkeypatch.chdir(story.root.with_name("clone"))
    assert simgate("audit", "verify")["problems"] == []


@pytest.mark.slow
def test_a_night_gates_what_is_due_and_tells_of_production_once(story, simgate, webhook):
    def due():
        return {one.name: one for one in due_tonight(WorkspaceFolder(story.root), story.last.date)}

    def check_production():
        post_verdict(WorkspaceFolder(story.root), due()["v1"], decision := night(story.root, "v1").decision)
        return decision

    assert list(due()) == ["v1"]
    night(story.root, "fast")
    assert check_production().verdict == "ship" and story.aliases()["cleared"] == "v2" and not webhook.heard
    copy_checkpoints(story.root, "current", "narrow")
    set_params(story.root, candidate="current", serve__skip=["narrow"])
    write_scenario(story.root, "stalled", faults={"command_latency": {"seconds": 0.4}})
    assert list(due()) == ["v1", "fast", "v2", "current"] and due()["current"].reason == "It is new."
    assert "has changed" in due()["v2"].reason
    failing = check_production()
    post_verdict(WorkspaceFolder(story.root), due()["v1"], failing.model_copy(update={"id": "the next night's"}))
    [said] = webhook.heard
    assert said.startswith("cell: v1, which is in production, is hold, and was ship.\n• In stalled")


@pytest.mark.slow
def test_an_override_needs_a_reason_and_stays_visible(story, simgate):
    assert "--override" in simgate("approve", story.held.id)["error"]
    assert "needs --reason" in simgate("approve", story.held.id, "--override", "--reason", " ")["error"]
    assert simgate("approve", story.held.id, "--override", "--reason", "The cell is wired.")["overrides"] == "hold"
    with story.mlflow() as client:
        assert "The cell is wired" in client.get_model_version_by_alias(MODEL, "production").tags["simgate.override"]
    later = night(story.root, "v2").decision
    assert later.against == "fast" and any(c.kind == "override" and "is wired" in c.reason for c in later.checks)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"checkpoints/v2/notes.txt": "Tuned."}, "checkpoints/v2/notes.txt has changed"),
        ({"scenarios/new.yaml": {"id": "new", "task": TASK}}, "scenarios/new.yaml is new"),
        ({"inbox/late.csv": trial_sheet("v2", 0, 1, first=900)}, "1 trial came in"),
        ({"inbox/late.csv": "incident_id,type,severity\nF-8,collision,severe\n"}, "1 incident came in"),
    ],
)
def test_a_decision_whose_inputs_have_changed_is_not_approved(story, simgate, files, named):
    write_files(story.root, files)
    answer = simgate("approve", "last")
    assert answer.status == 2 and named in answer["error"] and len(list(story.root.glob("ledger/*"))) == 4


def test_a_decision_grows_too_old(story):
    workspace = WorkspaceFolder(story.root)
    with open_evidence_store(workspace, ledger := open_ledger(workspace)) as vault:
        event, day = ledger.find_decision("last").event, story.last.date
        week, later, stale = (
            list(reasons_it_is_stale(workspace, ledger, vault, event, day + timedelta(n))) for n in (7, 8, 90)
        )
    assert not week and "8 days old" in later[0] and "60 trials of v2 grew older than 90 days" in stale[1]


def test_a_demonstration_clears_nothing_and_is_not_approved(story, simgate):
    for name in ("decisions", "ledger", "fleet", "inbox", ".git"):
        shutil.rmtree(story.root / name)
    for name in ("mlflow.db", "ledger-written.txt"):
        (story.root / ".simgate" / name).unlink()
    git(story.root, "init")
    write_files(story.root, {"inbox/v2.csv": trial_sheet("v2", 60, origin="synthetic")})
    assert night(story.root, "v2").decision.label == "ship (demonstration)" and story.aliases() == {}
    for flags in ((), ("--override", "--reason", "x")):
        assert "is a demonstration" in simgate("approve", "last", *flags)["error"]
