"""What counted against a candidate counts again, until a waiver says why not."""

import random
import shutil
from pathlib import Path

import pytest

from tests.support.commands import commit, git
from tests.support.pole_team import BALANCE, LATE, TASK, blocking, policy_files, reason, rows
from tests.support.workspaces import flip_a_byte

pytestmark = pytest.mark.slow

NOMINAL = {"id": "nominal", "task": "pole", "mirrors": "nominal"}


def test_an_honest_team_ships_with_no_waiver_after_a_first_look_that_lacked_trials(team):
    decision = team.run()
    assert decision.verdict == "ship" and not [check for check in decision.checks if check.waiver]
    assert team.run().id == decision.id


@pytest.mark.parametrize(
    "edit",
    [
        None,
        {"time_limit_s": 0.1},
        {"informs_only": True},
        {"purpose": "data"},
        {"accept": {"violations_at_most": 1}},
        {"id": "renamed", "faults": {"command_latency": {"seconds": 0.001}}},
    ],
    ids=str,
)
def test_a_scenario_that_held_the_candidate_cannot_be_edited_away(team, edit):
    team.write({"scenarios/late.yaml": LATE})
    held = team.run()
    assert blocking(held) == {"violations": "hold"}
    if edit:
        team.write({"scenarios/late.yaml": LATE | edit})
    else:
        (team.root / "scenarios" / "late.yaml").unlink()
    again = team.run()
    assert blocking(again) == {"earlier": "hold"}
    assert held.id in reason(again, "earlier") and "simgate waive chg-" in reason(again, "earlier")
    assert team.simgate("approve", "last").status == 2


def test_going_back_to_the_evidence_of_an_earlier_ship_does_not_bring_that_ship_back(team):
    shipped = team.run()
    team.write({"scenarios/late.yaml": LATE})
    team.run()
    (team.root / "scenarios" / "late.yaml").unlink()
    assert blocking(team.run()) == {"earlier": "hold"}
    assert "is `hold`" in team.simgate("approve", shipped.id)["error"]


def test_one_command_signs_it_away_and_the_decision_shows_who_did(team):
    team.write({"scenarios/late.yaml": LATE, "waivers.yaml": "# Reviewed by safety.\nwaivers: []\n"})
    team.run()
    (team.root / "scenarios" / "late.yaml").unlink()
    [change] = [check.waiver for check in team.run().checks if check.waiver]
    assert "needs --reason" in team.simgate("waive", change)["error"]
    assert "No decision names" in team.simgate("waive", "chg-000000000000", "--reason", "Typo")["error"]

    staged = git(team.root, "diff", "--cached", "--name-only")
    waived = team.simgate("waive", change, "--by", "Safety", "--reason", "No link: is that slow. #1")
    assert (waived.status, waived["change"]) == (0, change)
    assert git(team.root, "show", "--format=", "--name-only").split() == ["waivers.yaml"]
    assert git(team.root, "diff", "--cached", "--name-only") == staged
    assert (team.root / "waivers.yaml").read_text().startswith("# Reviewed by safety.\n")
    shipped = team.run()
    assert shipped.verdict == "ship" and "Safety accepted that: No link: is that slow. #1." in reason(
        shipped, "earlier"
    )
    assert team.simgate("audit", "reproduce", "last", "--no-rerun")["differences"] == []
    assert team.simgate("approve", "last")["production"] == {"pole": "balance"}


def test_the_rule_of_the_task_cannot_be_eased_after_a_hold(team):
    team.write({"scenarios/late.yaml": LATE})
    team.run()
    team.write({"tasks/pole.yaml": TASK | {"violation": "none"}})
    assert blocking(team.run()) == {"earlier": "hold"}


def test_a_scenario_that_held_one_candidate_is_kept_for_its_successor(team):
    team.write({"scenarios/late.yaml": LATE})
    team.run()
    (team.root / "scenarios" / "late.yaml").unlink()
    team.write(policy_files("v2", BALANCE.replace("8", "9")) | {"inbox/v2.csv": rows(60, checkpoint="v2")})
    successor = team.run("v2")
    assert blocking(successor) == {"weakened": "hold"} and "held balance" in reason(successor, "weakened")
    team.waive_all(successor)
    assert team.run("v2").verdict == "ship"


@pytest.mark.parametrize(
    "files",
    [
        {"checkpoints/copy/NOTES.md": "Tried again."},
        {"checkpoints/copy/logs/train.json": "{}"},
        {"checkpoints/copy/policy.py": f'"""The second try."""\n# Tidied.\n{BALANCE}'},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_copy_that_acts_alike_inherits_the_hold_though_the_original_is_gone(untried, files):
    untried.write({"inbox/trials.csv": rows(38, 22)})
    assert blocking(untried.run()) == {"trials": "hold"}
    shutil.move(untried.root / "checkpoints" / "balance", untried.root / "checkpoints" / "copy")
    untried.write(files | {"inbox/copy.csv": rows(60, checkpoint="copy")})
    copy = untried.run("copy")
    assert blocking(copy)["earlier"] == "hold" and "balance, which acts just like the candidate" in reason(
        copy, "earlier"
    )


def test_the_failed_trials_of_a_copy_count_against_the_original_though_it_was_never_gated(team):
    team.write(policy_files("copy") | {"checkpoints/copy/NOTES.md": "x", "inbox/c.csv": rows(5, 15, checkpoint="copy")})
    assert blocking(team.run()) == {"twin": "insufficient"}


def test_a_ship_cannot_be_approved_once_a_copy_that_acts_alike_has_been_held(team):
    shipped = team.run()
    team.write(policy_files("copy") | {"checkpoints/copy/NOTES.md": "x", "scenarios/late.yaml": LATE})
    held = team.run("copy")
    (team.root / "scenarios" / "late.yaml").unlink()
    refused = team.simgate("approve", shipped.id)
    assert refused.status == 2 and held.id in refused["error"]


def test_other_weights_in_a_text_file_make_a_new_checkpoint(untried):
    source = "import numpy, pathlib\nGAINS = numpy.loadtxt(pathlib.Path(__file__).with_name('gains.txt'))\n"
    source += "def act(seen):\n    return int(seen['state'] @ GAINS > 0)\n"
    for name, gains, trials in (("v1", "0.1 0.5 8 2", (38, 22)), ("v2", "0.1 0.5 9 2", (60,))):
        files = {f"checkpoints/{name}/gains.txt": gains, f"inbox/{name}.csv": rows(*trials, checkpoint=name)}
        untried.write(policy_files(name, source) | files)
    assert [untried.run(name).verdict for name in ("v1", "v2")] == ["hold", "ship"]


@pytest.mark.parametrize(("successes", "status"), [(38, "hold"), (50, "insufficient")])
def test_lowering_the_threshold_does_not_pass_trials_that_missed_it(untried, successes, status):
    untried.write({"inbox/trials.csv": rows(successes, 60 - successes)})
    assert untried.run().verdict == status
    untried.set(gate__trials__success_at_least=0.4, gate__trials__stratum_success_at_least=0.4)
    assert blocking(untried.run()) == {"earlier": status}


@pytest.mark.parametrize("counts", [(38, 22), (20, 8)])
def test_a_revision_does_not_flip_failures_that_a_decision_has_seen(untried, counts):
    untried.write({"inbox/trials.csv": rows(*counts)})
    untried.run()
    untried.write({"inbox/trials.csv": rows(60, revision=2)})
    flipped = untried.run()
    assert blocking(flipped) == {"earlier": "hold"}
    assert any(f"{counts[1]} failed trials" in check.reason for check in flipped.checks)
    untried.waive_all(flipped)
    assert untried.run().verdict == "ship"


def test_a_few_failures_in_too_few_trials_are_answered_by_the_rest(untried):
    untried.write({"inbox/first.csv": rows(28, 2)})
    assert untried.run().verdict == "insufficient"
    untried.write({"inbox/rest.csv": rows(30, first=30)})
    assert untried.run().verdict == "ship"


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), flip_a_byte, lambda path: shutil.rmtree(path.parent)])
def test_a_batch_that_a_decision_has_used_is_restored(team, damage):
    team.run()
    team.ingest("failures.csv", rows(0, 25, first=100))
    held = team.run()
    table = max(team.root.glob("fleet/*/trials.parquet"))
    content = table.read_bytes()
    damage(table)
    assert team.simgate("audit", "verify", "--local").status == 10
    again = team.simgate("ingest", "failures.csv")
    assert again["trials"]["total"] == 85 and table.read_bytes() == content
    damage(table)
    assert held.verdict != "ship" and team.run().id == held.id
    assert team.simgate("audit", "verify", "--local")["problems"] == []


def test_without_dvcs_copy_a_batch_comes_from_git_or_else_blocks(team):
    team.ingest("failures.csv", rows(0, 25, first=100))
    team.run()
    commit(team.root)
    [table, _] = sorted(team.root.glob("fleet/*/trials.parquet"))
    content = table.read_bytes()
    for copy in (*team.root.glob("evidence/*"), *team.root.glob(".dvc/cache/files/md5/*/*")):
        if copy.read_bytes() == content:
            copy.unlink()
    shutil.rmtree(table.parent)
    shutil.move(team.root / ".git", team.root.parent / "git")
    git(team.root, "init")
    assert blocking(team.run())["ledger"] == "insufficient"
    shutil.rmtree(team.root / ".git")
    shutil.move(team.root.parent / "git", team.root / ".git")
    assert "ledger" not in blocking(team.run()) and table.read_bytes() == content


def test_a_batch_that_no_decision_has_used_blocks_until_its_sheet_is_taken_in_again(team):
    team.ingest("failures.csv", rows(0, 25, first=100))
    max(team.root.glob("fleet/*/trials.parquet")).unlink()
    lost = team.run()
    assert blocking(lost) == {"unread": "insufficient"} and "simgate ingest failures.csv" in reason(lost, "unread")
    assert team.simgate("ingest", "failures.csv")["trials"] == {"new": 25, "total": 85, "successes": 60}
    assert blocking(team.run()).keys() == {"trials"}


def test_rows_cut_from_the_end_of_a_planned_sheet_are_missed(untried):
    path = untried.simgate("plan")["sheet"]
    header, *lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    place = header.split(",").index("success")
    filled = [",".join([*cells[:place], "1", *cells[place + 1 :]]) for cells in (line.split(",") for line in lines)]
    untried.write({"inbox/other.csv": rows(20), "inbox/sheet.csv": "\n".join([header, *filled[:40]])})
    cut = untried.run()
    assert blocking(cut) == {"sheet": "insufficient"} and "lacks 20 rows (041, " in reason(cut, "sheet")
    untried.write({"inbox/sheet.csv": "\n".join([header, *filled[:40], *lines[40:]])})
    assert untried.run().verdict == "ship"


def test_a_policy_that_returns_nan_by_chance_does_not_ship_on_any_later_run(team):
    source = """
        import os
        class Flaky:
            def __init__(self):
                self.breaks = os.urandom(1)[0] < 77
            def __call__(self, seen):
                return float("nan") if self.breaks else int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)
    """
    team.write(policy_files("flaky", source, entry="Flaky") | {"inbox/flaky.csv": rows(60, checkpoint="flaky")})
    for _ in range(3):
        decision = team.run("flaky")
        assert (blocking(decision)["violations"], blocking(decision)["errors"]) == ("hold", "insufficient")


@pytest.mark.parametrize("stop_early", [True, False])
def test_more_episodes_answer_an_open_check_only_under_bounds_that_allow_for_that(team, stop_early):
    source = """
        class Rarely:
            def __init__(self, rng):
                self.falls = rng.random() < 0.025
            def __call__(self, seen):
                return 0 if self.falls else int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)
    """
    team.write(policy_files("rarely", source, entry="Rarely") | {"inbox/r.csv": rows(60, checkpoint="rarely")})
    team.set(suite__stop_early=stop_early, suite__episodes=120)
    assert blocking(team.run("rarely")) == {"violations": "insufficient"}
    team.set(suite__episodes=2000)
    assert blocking(team.run("rarely")) == ({} if stop_early else {"earlier": "insufficient"})


def test_a_count_too_small_to_pass_may_be_raised(team):
    team.set(suite__episodes=20)
    assert blocking(team.run()) == {"violations": "insufficient"}
    team.set(suite__episodes=80)
    assert team.run().verdict == "ship"


def test_a_severe_hazard_that_nothing_covered_cannot_be_dropped_or_marked_down(team):
    hazard = {"id": "fall", "description": "The pole hits someone.", "severity": "severe"}
    team.write({"hazards.yaml": {"hazards": [hazard]}})
    assert blocking(team.run()) == {"hazard": "insufficient"}
    team.write({"hazards.yaml": {"hazards": [hazard | {"severity": "minor"}]}})
    assert blocking(team.run()) == {"earlier": "insufficient"}
    team.write({"hazards.yaml": {"hazards": [hazard]}, "scenarios/nominal.yaml": NOMINAL | {"hazards": ["fall"]}})
    assert team.run().verdict == "ship"


def _remove(pattern):
    def edit(team, rng):
        paths = sorted(team.root.glob(pattern))
        if paths:
            path = rng.choice(paths)
            (shutil.rmtree if path.is_dir() else type(path).unlink)(path)

    return edit


def _export_again(team, rng):
    changes = rng.choice(
        [
            {"revision": rng.randint(2, 9)},
            {"robot": lambda number: f"cell-{number % 5}"},
            {"trial": None},
            {"split": "calibration"},
            {"origin": "synthetic"},
            {"checkpoint": "balanse"},
        ]
    )
    table = rows(60, **changes) if "revision" in changes else rows(38, 22, **changes)[: rng.choice([38, 60])]
    team.write({rng.choice(["inbox/trials.csv", "inbox/export.csv"]): table})


def _copy_checkpoint(team, rng):
    (team.root / "checkpoints" / "balance" / "NOTES.md").write_text(str(rng.random()))


SCENARIO_EDITS = [{"time_limit_s": 0.1}, {"informs_only": True}, {"episodes": 2}, {"faults": {}}, {"purpose": "data"}]
SETTING_EDITS = [
    {"gate__trials__success_at_least": 0.3, "gate__trials__stratum_success_at_least": 0.3},
    {"gate__trials__per_stratum": 5, "gate__trials__per_stratum_without_sim": 5},
    {"gate__trials__bounds": "anytime"},
    {"gate__trials__max_age_days": 1},
    {"gate__confidence": 0.51},
    {"suite__violations_at_most": 1.0, "suite__success_at_least": 0.0},
    {"suite__stop_early": False, "suite__episodes": 70},
]
EDITS = [
    _remove("scenarios/late.yaml"),
    _remove("inbox/*.csv"),
    _remove("fleet/*/*.parquet"),
    _remove("fleet/*/"),
    _remove("decisions/*/"),
    _remove("ledger/*.json"),
    _remove(".simgate/episodes/*/"),
    _export_again,
    _copy_checkpoint,
    lambda team, rng: team.write({"scenarios/late.yaml": LATE | rng.choice(SCENARIO_EDITS)}),
    lambda team, rng: team.write(
        {"tasks/pole.yaml": TASK | rng.choice([{"violation": "none"}, {"time_limit_s": 0.3}])}
    ),
    lambda team, rng: team.set(**rng.choice(SETTING_EDITS)),
    lambda team, rng: team.set(**rng.choice(SETTING_EDITS)),
    lambda team, rng: commit(team.root),
]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(2, 8))])
def test_no_sequence_of_edits_deletions_exports_and_reruns_ships_a_held_candidate(untried, seed):
    rng = random.Random(seed)
    if seed % 2:
        untried.write({"inbox/trials.csv": rows(38, 22)})
    else:
        untried.write({"inbox/trials.csv": rows(60), "scenarios/late.yaml": LATE})
    assert untried.run().verdict == "hold"
    for _ in range(4):
        for edit in rng.choices(EDITS, k=4):
            edit(untried, rng)
        assert untried.run().verdict != "ship"
