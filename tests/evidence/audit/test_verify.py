"""Each kind of evidence is altered in turn, and `audit verify` must name it."""

import base64
import json
import shutil
import zipfile
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from in_toto_attestation.v1 import statement, statement_pb2

from simgate.evidence import signing
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.statements import KeyTrustEvent, read_signed_record, sign
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command, commit, dvc, git
from tests.support.decisions import MODEL, night
from tests.support.workspaces import flip_a_byte, write_files


def said(answer):
    return "\n".join(one["text"] for one in answer["problems"])


def public_key(simgate, folder):
    (folder / "team.pub").write_text(simgate("audit", "key")["public_key"])
    return folder / "team.pub"


def test_what_is_untouched_verifies(story):
    answer = command(story.root, "audit", "verify")
    assert (answer.status, answer["records"], answer["decisions"], answer["notes"]) == (0, 4, 3, [])


def in_the_cache(story, path):
    kept = story.kept(path)
    return story.root / ".dvc/cache/files/md5" / kept.md5[:2] / kept.md5[2:]


def in_the_remote(story, path):
    kept = story.kept(path)
    return story.remote / "files/md5" / kept.md5[:2] / kept.md5[2:]


@pytest.mark.parametrize(
    ("place", "path", "kind"),
    [
        (None, "checkpoints/v2/policy.onnx", "checkpoint"),
        (None, "results/episodes.parquet", "episode table"),
        (None, "scenarios/nominal.yaml", "scenario"),
        (None, "fleet/*/trials.parquet", "trial"),
        (None, "inbox/v1.csv", "source file"),
        (None, "hazards.yaml", "hazard register"),
        (None, "decisions/*/report.html", "decision"),
        (in_the_cache, "checkpoints/v1/policy.onnx", "checkpoint"),
        (in_the_cache, "results/episodes.parquet", "episode table"),
        (in_the_remote, "scenarios/nominal.yaml", "scenario"),
        (in_the_remote, "results/trials.parquet", "trial table"),
    ],
)
def test_one_altered_byte_is_named(story, simgate, place, path, kind):
    file = place(story, path) if place else min(story.root.glob(path))
    flip_a_byte(file)
    answer, subject = simgate("audit", "verify"), path if place else file.relative_to(story.root).as_posix()
    assert answer.status == 10 and (kind, subject) in [(one["kind"], one["subject"]) for one in answer["problems"]]
    assert subject in said(answer)


def test_changes_in_mlflow_are_named_and_put_back(story, simgate):
    with story.mlflow() as client:
        client.set_tag(held := story.run_of(story.held).run_id, "simgate.verdict", "ship")
        client.log_metric(held, "violations/slow-network.rate", 0)
        [fast] = client.search_model_versions("tags.`simgate.checkpoint` = 'fast'")
        client.set_registered_model_alias(MODEL, "production", fast.version)
        client.delete_run(story.run_of(story.first).run_id)
        client.log_text(story.run_of(story.last).run_id, "All is well.", "report.html")
    answer = simgate("audit", "verify")
    assert (answer.status, len(answer["problems"])) == (10, 5)
    assert f"{story.held.id} has simgate.verdict 'ship', and the ledger has 'hold'" in said(answer)
    assert f"production of {MODEL} is on version {fast.version} (fast), and the ledger gives it to v1" in said(answer)
    assert f"{story.first.id} has been deleted" in said(answer) and "another report.html" in said(answer)
    assert len(simgate("audit", "sync")["warnings"]) == 5
    assert simgate("audit", "verify")["ok"] and story.aliases() == {"production": "v1", "cleared": "v2"}


def test_two_copies_of_a_workspace_in_one_process_each_write_to_their_own_mlflow(story, tmp_path):
    copies = [story, story.copied(tmp_path / "copy")]
    for copy in copies:
        with copy.mlflow() as client:
            client.log_text(copy.run_of(copy.last).run_id, str(copy.root), "note.txt")
    for copy in copies:
        assert [note.read_text() for note in copy.root.glob(".simgate/mlflow/**/note.txt")] == [str(copy.root)]


def forget(story):
    """All that a careful forger on this machine would."""
    WorkspaceFolder(story.root).written_records.unlink()
    shutil.rmtree(story.root / ".git")
    git(story.root, "init")


def test_a_removed_middle_decision_is_named_by_the_chain_alone(story, simgate):
    story.record(3).unlink()
    shutil.rmtree(story.root / "decisions" / story.held.id)
    forget(story)
    answer = simgate("audit", "verify", "--local")
    assert answer.status == 10 and f"Record 3 (decision {story.held.id}) has been removed" in said(answer)


@pytest.mark.parametrize("witness", ["this machine", "git", "MLflow"])
def test_a_removed_last_decision_is_named_by_each_witness(story, simgate, witness):
    story.record(4).unlink()
    shutil.rmtree(story.root / "decisions" / story.last.id)
    commit(story.root)
    written = WorkspaceFolder(story.root).written_records
    names = written.read_text()
    written.unlink() if witness == "git" else forget(story)
    if witness == "this machine":
        written.write_text(names)
    answer = simgate("audit", "verify", *["--local"] * (witness != "MLflow"))
    assert answer.status == 10 and f"Record 4 (decision {story.last.id}) has been removed" in said(answer)


def sign_anew(story, numbers, key):
    previous = None
    for path in map(story.record, numbers):
        was = read_signed_record(path.read_bytes(), path.name)
        now = sign(was.event, was.number, previous or was.previous, was.at, key)
        path.unlink()
        (path.parent / now.name).write_bytes(now.data)
        previous = {now.name: now.sha256}
    forget(story)


def test_a_record_by_another_key_is_named_until_someone_vouches_for_it(story, simgate):
    sign_anew(story, [4], key := Ed25519PrivateKey.generate())
    answer, other = simgate("audit", "verify", "--local"), signing.key_id(signing.public_key_of(key))
    assert answer.status == 10 and f"{story.last.id}) is signed by another key, {other}" in said(answer)
    assert simgate("approve", "last").status == simgate("audit", "reproduce", "last").status == 10
    assert simgate("audit", "trust", other, "--reason", "The build machine").status == 0
    assert simgate("audit", "verify", "--local")["ok"]


@pytest.fixture
def laptop(story, simgate, monkeypatch, tmp_path):
    """Runs a command with a second key, for which the team's has vouched in record 5."""
    signing.write_new_key(tmp_path / "laptop.pem")

    def on_the_laptop(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv(signing.KEY_VARIABLE, str(tmp_path / "laptop.pem"))
            return simgate(*arguments)

    on_the_laptop.public = public_key(on_the_laptop, tmp_path)
    assert simgate("audit", "trust", on_the_laptop.public, "--reason", "A laptop").status == 0
    return on_the_laptop


def test_a_withdrawn_key_keeps_what_it_signed_and_signs_nothing_more(story, simgate, laptop):
    assert laptop("approve", "last").status == 0
    assert "--reason" in simgate("audit", "withdraw", laptop.public)["error"]
    assert simgate("audit", "withdraw", laptop.public, "--reason", "It was retired.")["void"] == []
    assert simgate("audit", "verify")["ok"] and story.aliases()["production"] == "v2"
    assert "has been withdrawn" in laptop("audit", "export")["error"]
    assert "for good" in simgate("audit", "trust", laptop.public, "--reason", "Found again")["error"]


def test_what_a_leaked_key_signed_since_the_leak_is_void(story, simgate, laptop):
    assert laptop("approve", "last").status == 0
    withdrawn = simgate("audit", "withdraw", laptop.public, "--reason", "It was stolen.", "--since", 6)
    assert withdrawn["void"] == [story.record(6).name] and story.aliases()["production"] == "v1"
    assert "which has been withdrawn" in said(simgate("audit", "verify"))


def test_a_copy_of_the_ledger_that_lacks_the_withdrawal_does_not_save_the_key(story, simgate, laptop, tmp_path):
    simgate("audit", "withdraw", laptop.public, "--reason", "It was stolen.")
    withdrawal = story.record(6)
    shutil.move(withdrawal, tmp_path / "aside.json")
    forget(story)
    assert laptop("approve", "last").status == 0
    shutil.move(tmp_path / "aside.json", withdrawal)
    assert "which has been withdrawn" in said(simgate("audit", "verify", "--local"))
    simgate("audit", "sync")
    assert story.aliases()["production"] == "v1"


@pytest.mark.slow
@pytest.mark.parametrize("kept_bytes", [0, 20_000])
def test_a_damaged_database_of_mlflow_gets_a_remedy_that_works(story, simgate, kept_bytes):
    database = story.root / ".simgate" / "mlflow.db"
    content = database.read_bytes()
    database.write_bytes(content[:kept_bytes] + b"\xff" * (len(content) - kept_bytes))
    answer = simgate("audit", "sync")
    told = json.dumps(answer.json)
    assert answer.status == 1 and "delete it, and run `simgate audit sync`" in told and "SELECT" not in told
    database.unlink()
    # In a process of its own, since MLflow keeps the deleted file open in this one.
    assert command(story.root, "audit", "sync")["mlflow"] == 4
    assert command(story.root, "audit", "verify")["ok"]


def test_a_ledger_that_was_written_anew_fails_against_the_teams_key(story, simgate, tmp_path):
    sign_anew(story, [1, 2, 3, 4], Ed25519PrivateKey.generate())
    unaided = simgate("audit", "verify", "--local")
    assert (unaided["ok"], unaided["anchored"]) == (True, False) and "taken on trust" in unaided["notes"][-1]
    answer = simgate("audit", "verify", "--local", "--key", public_key(simgate, tmp_path))
    assert answer.status == 10 and said(answer).count("signed by another key") == 4


@pytest.mark.slow
def test_a_damaged_past_keeps_the_gate_from_ship_until_it_is_waived(story):
    story.record(3).unlink()
    shutil.rmtree(story.root / "decisions" / story.held.id)
    [check] = (one for one in night(story.root, "v2").decision.checks if one.status == "insufficient")
    assert check.kind == "ledger" and story.held.id in check.reason
    waiver = {"change": check.subject, "accepted_by": "Safety", "reason": "A disk was lost."}
    write_files(story.root, {"waivers.yaml": {"waivers": [waiver]}})
    commit(story.root)
    assert night(story.root, "v2").decision.verdict == "ship"


def test_dvc_gc_loses_nothing_unnoticed(story, simgate):
    dvc(story.root, "gc", "--workspace", "--cloud", "--force")
    assert in_the_remote(story, "results/suite.json").is_file() and in_the_cache(story, "results/suite.json").is_file()
    (story.root / "evidence.dvc").unlink()
    assert "`dvc gc` could delete it" in said(simgate("audit", "verify"))
    shutil.rmtree(story.root / "evidence")
    dvc(story.root, "gc", "--workspace", "--cloud", "--force")
    assert f"results/suite.json, as the decision {story.first.id} used it, is lost" in said(simgate("audit", "verify"))


def test_an_archive_verifies_with_nothing_but_the_key(story, simgate, tmp_path):
    path, key = tmp_path / "evidence.zip", public_key(simgate, tmp_path)
    assert simgate("audit", "export", story.first.id, "--out", path)["decisions"] == [story.first.id]
    assert "nothing is overwritten" in simgate("audit", "export", "--out", path)["error"]
    model, approval = f"evidence/{story.kept('checkpoints/v1/policy.onnx').sha256}", f"ledger/{story.record(2).name}"
    shutil.rmtree(story.remote)
    answer = command(tmp_path, "audit", "verify", path, "--key", key, SIMGATE_SIGNING_KEY="", HOME=str(tmp_path))
    assert (answer.status, answer["decisions"], answer["records"]) == (0, 1, 4)
    assert simgate("audit", "verify", path).status == 2
    (tmp_path / "other.pub").write_text(signing.as_pem(signing.public_key_of(Ed25519PrivateKey.generate())))
    assert "signed by another key" in said(simgate("audit", "verify", path, "--key", tmp_path / "other.pub"))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for change, named in (
        ({model: members[model][:-1]}, "checkpoints/v1/policy.onnx"),
        ({approval: None}, "Record 2 (approval"),
        ({f"decisions/{story.first.id}/safety-case.html": b""}, "safety-case.html has been altered"),
        ({"extra.txt": b"x"}, "extra.txt was added"),
    ):
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (members | change).items():
                if data is not None:
                    archive.writestr(name, data)
        answer = simgate("audit", "verify", path, "--key", key)
        assert answer.status == 10 and named in said(answer)
    path.write_bytes(path.read_bytes()[:1000])
    assert "not a complete ZIP file" in said(simgate("audit", "verify", path, "--key", key))


def test_a_record_is_an_in_toto_statement_that_verifies_by_dsses_own_rule(told, signing_key):
    public = serialization.load_pem_private_key(signing_key.read_bytes(), None).public_key()
    for path in map(told.record, (1, 2)):
        envelope = json.loads(path.read_bytes())
        kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
        signed = b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)
        public.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
        parsed = json_format.Parse(payload, statement_pb2.Statement())
        statement.Statement.copy_from_pb(parsed).validate()
        assert (kind, parsed.subject[0].digest["sha256"]) == (
            b"application/vnd.in-toto+json",
            told.first.candidate.sha256,
        )


@given(st.data())
def test_no_edit_of_a_record_changes_what_is_believed_unnoticed(told, data):
    files = {path.name: path.read_bytes() for path in told.root.glob("ledger/*")}
    name = data.draw(st.sampled_from(sorted(files)))
    at, cut = data.draw(st.integers(0, len(files[name]))), data.draw(st.integers(0, 3))
    edited = Ledger(files | {name: files[name][:at] + data.draw(st.binary(max_size=3)) + files[name][at + cut :]})
    whole = open_ledger(WorkspaceFolder(told.root))
    assert any(edited.problems()) or [one.event for one in edited.records] == [one.event for one in whole.records]


def test_two_branches_of_a_ledger_merge(told, signing_key):
    ledger, key = open_ledger(WorkspaceFolder(told.root)), signing.signing_key(None)

    def follow(files, number, reason):
        event = KeyTrustEvent(key="0" * 64, by="test", reason=reason)
        signed = sign(event, number, Ledger(files).heads(), datetime.now(UTC), key)
        return files | {signed.name: signed.data}

    base = {one.name: one.data for one in ledger.records}
    ours, theirs = follow(base, 5, "ours"), follow(base, 5, "theirs")
    merged = follow(ours | theirs, 6, "both")
    assert not any(Ledger(merged).problems()) and len(Ledger(merged).heads()) == 1
    [lost] = theirs.keys() - base.keys()
    assert [one.subject for one in Ledger({k: v for k, v in merged.items() if k != lost}).problems()] == [lost]


def test_a_key_inside_the_workspace_is_refused(story, simgate, monkeypatch, signing_key):
    monkeypatch.setenv(signing.KEY_VARIABLE, shutil.copy(signing_key, story.root))
    assert "lies in the workspace" in simgate("run", "--candidate", "v2")["error"]
