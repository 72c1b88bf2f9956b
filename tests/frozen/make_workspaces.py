"""Have a release of simgate write small workspaces, and freeze them for the upgrade tests of every later release.

Usage: python tests/frozen/make_workspaces.py SIMGATE

SIMGATE is the `simgate` command of the release, installed in an environment of its own. The archives go into a
folder beside this script that is named for the release. That folder is never written again.

The script uses only the commands of the release. Its trials and incidents are invented. The trials are not marked
`synthetic`, because a demonstration cannot be approved.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ruamel.yaml import YAML

SCRATCH = Path("/tmp/simgate-frozen")
"""MLflow stores whole paths, so the workspaces are made where the path says nothing about the machine."""
LEFT_OUT = re.compile(r"__pycache__|\.dvc/tmp|\.git/hooks|\.simgate/(logs|prefect|tasks|replays|[^/]*\.lock)")
UR3 = "ur3-pick-place"
SIGNER = "Safety engineering"

SMALL_AND_LASTING = {
    "candidate": "v2",
    "rollout.workers": 1,
    "rollout.trajectory_sample": 0.0,
    "suite.episodes": 24,
    "suite.watch_episodes": 6,
    "suite.correlation_episodes": 4,
    "suite.violations_at_most": 0.15,
    "gate.regression_margin": 0.25,
    "gate.overall_regression_margin": 0.25,
    "gate.probes.episodes": 4,
    "gate.probes.other_engine": False,
    "gate.trials.per_stratum_without_sim": 20,
    "gate.trials.max_age_days": 36500,
    "ledger.approve_within_days": 3650,
    "report.replays": 0,
    "report.curve_episodes": 0,
}

SLIDE_TASK = {
    "tasks/slide/task.yaml": """
        kind: mujoco
        model: slide.xml
        entry: task.py:Slide
        period_s: 0.02
        time_limit_s: 1.5
        success_for_s: 0.1
        observations: {position: m, goal: m}
        action: {mode: absolute, scale: 1}
        objects: {carriage: carriage}
    """,
    "tasks/slide/slide.xml": """
        <mujoco>
          <option timestep="0.005" integrator="implicitfast"/>
          <worldbody>
            <body name="carriage">
              <joint name="rail" type="slide" axis="1 0 0"/>
              <geom type="box" size="0.05 0.05 0.05" mass="1"/>
            </body>
          </worldbody>
          <actuator><position joint="rail" kp="200" kv="40" ctrlrange="-1 1"/></actuator>
        </mujoco>
    """,
    "tasks/slide/task.py": """
        class Slide:
            def __init__(self, model, data, rng):
                self.data = data
                self.goal = rng.uniform(0.2, 0.5)

            def observe(self):
                return {"position": self.data.qpos, "goal": [self.goal]}

            def act(self, action):
                self.data.ctrl = action

            def success(self):
                return abs(self.data.qpos[0] - self.goal) < 0.03

            def violation(self):
                return self.data.qpos[0] > 0.8
    """,
}


class Team:
    """A workspace, and the release that works in it."""

    def __init__(self, program, name):
        self.program = program
        self.root = SCRATCH / name

    def simgate(self, *arguments, expect=0):
        command = [self.program, *map(str, arguments), "--json"]
        folder = self.root if self.root.exists() else SCRATCH
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
        assert done.returncode == expect, f"{arguments} exited {done.returncode}: {done.stdout[:4000]}"
        return json.loads(done.stdout)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(textwrap.dedent(content).lstrip())
            else:
                YAML().dump(content, path)

    def set_params(self, changes):
        yaml = YAML()
        params = yaml.load(self.root / "params.yaml")
        for dotted, value in changes.items():
            *sections, key = dotted.split(".")
            section = params
            for name in sections:
                section = section[name]
            section[key] = value
        yaml.dump(params, self.root / "params.yaml")

    def commit(self, message, *paths):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        subprocess.run([*git, "add", "--all", *paths], cwd=self.root, check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", message], cwd=self.root, check=True)

    def waive(self, changes):
        path = self.root / "waivers.yaml"
        waivers = YAML().load(path)["waivers"] if path.exists() else []
        waivers += [{"change": change, "accepted_by": SIGNER, "reason": "It is meant."} for change in changes]
        self.write({"waivers.yaml": {"waivers": waivers}})
        self.commit("Waive", "waivers.yaml")

    def waive_weakenings(self, against):
        weakened = self.simgate("scenarios", "diff", "--against", against, expect=10)["weakened"]
        self.waive(change["id"] for change in weakened if not change["waived"])
        return weakened

    def freeze(self, folder, answers):
        """`answers` are what the release said about the workspace, for the tests to compare with."""

        def anonymous(member):
            if LEFT_OUT.search(member.name):
                return None
            return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

        with tarfile.open(folder / f"{self.root.name}.tar.xz", "x:xz") as archive:
            archive.add(self.root, self.root.name, filter=anonymous)
        (folder / f"{self.root.name}.json").write_text(json.dumps(answers, indent=1) + "\n")


def trial_sheet(checkpoint, outcomes):
    day = (datetime.now(UTC) - timedelta(days=1)).date()
    rows = [f"{checkpoint}-{number},{day},{checkpoint},{outcome}\n" for number, outcome in enumerate(outcomes)]
    return "trial,date,checkpoint,success\n" + "".join(rows)


def loaded_scenario(task, target, most_kg):
    faults = {
        "payload": {"target": target, "mass_kg": {"uniform": [0.25, most_kg]}},
        "command_latency": {"seconds": {"uniform": [0.0, 0.04]}},
    }
    return {"id": "loaded", "task": task, "hazards": ["collision"], "faults": faults}


def live_through_releases(team, task, target, add_checkpoint):
    """v1 ships and is approved, v2 ships under a waiver, and the trials of v3 do not pass at their first look.

    The last weakening is waived, and no `ship` has followed it. So v2 ships again only if that waiver still counts.
    """
    team.set_params(SMALL_AND_LASTING)
    team.write(
        {
            "scenarios/nominal.yaml": {"id": "nominal", "task": task, "mirrors": "nominal"},
            "scenarios/loaded.yaml": loaded_scenario(task, target, 0.6),
            "hazards.yaml": {"hazards": [{"id": "collision", "description": "It hits the cell.", "severity": "minor"}]},
            "inbox/v1.csv": trial_sheet("v1", ["yes"] * 20),
        }
    )
    add_checkpoint("v1")
    team.commit("Start")
    first = team.simgate("run", "--candidate", "v1")
    team.simgate("approve", "last", "--by", SIGNER)
    team.commit("Approve v1")

    source = ["--scenario", "loaded", "--checkpoint", "v1", "--edge", 0]
    export = ["dataset", "export", "--name", "loaded", "--episodes", 2, *source]
    dataset = team.simgate(*export)["dataset"]
    team.simgate("dataset", "randomise", "--name", "hard", "--draws", 4, *source)
    add_checkpoint("v2", "--trained-on", "loaded")
    team.write({"inbox/v2.csv": trial_sheet("v2", ["yes"] * 20)})
    team.set_params({"gate.force_limit_n": 300})
    held = team.simgate("run", expect=10)
    team.waive_weakenings("shipped")
    team.commit("Raise the force limit")
    waived = team.simgate("run")

    add_checkpoint("v3")
    team.write({"inbox/v3.csv": trial_sheet("v3", ["no"] * 2 + ["yes"] * 18)})
    team.set_params({"gate.trials.success_at_least": 0.75})
    pending = team.waive_weakenings("shipped")
    team.commit("Lower the threshold of the trials")
    not_shown = team.simgate("run", "--candidate", "v3", expect=11)

    (team.root / "for-the-auditor").mkdir()
    team.simgate("audit", "export", "--out", "for-the-auditor/evidence.zip")
    team.write({"for-the-auditor/team.pub": team.simgate("audit", "key")["public_key"]})
    team.commit("Export the evidence")
    team.simgate("audit", "verify")
    keys = ("decision", "candidate", "verdict", "digest")
    return {
        "decisions": [{key: answer[key] for key in keys} for answer in (first, held, waived, not_shown)],
        "pending_waivers": [change["id"] for change in pending],
        "checkpoints": checkpoint_ids(team),
        "dataset": {"id": dataset, "command": list(map(str, export))},
    }


def checkpoint_ids(team):
    return {entry["name"]: entry["sha256"] for entry in team.simgate("checkpoints", "list")["checkpoints"]}


def own_task(team):
    team.simgate("init", team.root, "--empty")
    team.write(SLIDE_TASK)

    def add_checkpoint(name, *flags):
        policy = SCRATCH / "policy.py"
        policy.write_text(f'"""{name}"""\n\n\ndef act(seen):\n    return seen["goal"]\n')
        interface = ["--task", "slide", "--entry", "act", "--control-hz", 50]
        team.simgate("checkpoints", "add", policy, "--name", name, *interface, *flags)

    return live_through_releases(team, "slide", "carriage", add_checkpoint)


def built_in_task(team):
    """It also has an incident with a provisional scenario, and a stage of the team's own in dvc.yaml."""
    team.simgate("init", team.root, "--empty")
    team.write({"inbox/reports.csv": "incident_id,type,severity,description\nF-1,grip_loss,minor,It slipped.\n"})
    with (team.root / "dvc.yaml").open("a") as pipeline:
        pipeline.write(
            "\n  pin-up:  # The team's own stage.\n"
            "    cmd: cp results/summary.md results/pinned-up.md\n"
            "    deps: [results/summary.md]\n"
            "    outs: [results/pinned-up.md]\n"
        )

    def add_checkpoint(name, *flags):
        folder = shutil.copytree(SCRATCH / "example" / "checkpoints" / "robust", SCRATCH / name)
        (folder / "NOTES.md").write_text(f"{name}\n")
        team.simgate("checkpoints", "add", folder, "--name", name, *flags)

    return live_through_releases(team, UR3, "part", add_checkpoint)


def damaged_ledger(team):
    """A copy of the own task's workspace, damaged in each way that a waiver can name. It ships under those waivers."""
    shutil.copytree(SCRATCH / "own-task", team.root, ignore=shutil.ignore_patterns("mlflow*"))
    records = sorted(team.root.glob("ledger/*.json"))
    folders = [team.root / "decisions" / "-".join(record.name.split("-")[2:6]) for record in records]
    records[2].unlink()
    shutil.rmtree(folders[0])
    (folders[4] / "training.json").unlink()
    with (folders[4] / "standard.json").open("a") as standard:
        standard.write("\n")
    shutil.copy(records[1], team.root / "ledger" / "copy.json")
    (team.root / "ledger" / "000009-key-000000000000.json").write_text("torn")
    envelope = json.loads(records[3].read_text())
    signature = envelope["signatures"][0]
    signature["sig"] = json.loads(records[1].read_text())["signatures"][0]["sig"]
    (team.root / "ledger" / "000010-key-000000000000.json").write_text(json.dumps(envelope))
    signature["keyid"] = "0" * 32
    (team.root / "ledger" / "000011-key-000000000000.json").write_text(json.dumps(envelope))
    checks = team.simgate("run", expect=11)["checks"]
    changes = [check["name"].removeprefix("ledger/") for check in checks if check["name"].startswith("ledger/")]
    team.waive(changes)
    team.simgate("run")
    return {"waivers": changes}


def _both(strong, weak=None):
    return {"strong": strong, "weak": weak}


def _fault(name, strong, weak):
    return _both({"faults": {name: strong}}, {"faults": {name: weak}})


CUBE = [[x, y, z] for x in (-0.02, 0.02) for y in (-0.02, 0.02) for z in (-0.02, 0.02)]
SCENARIO_EDITS = {
    "removed": _both({"faults": {"jitter": {"seconds": 0.05}}}),
    "moved": _both({"faults": {"lost_commands": {"share": 0.1, "seconds": 0.1}}}, {"task": "peg-insertion"}),
    "informs": _both({"episodes": 900}, {"episodes": 900, "informs_only": True}),
    "watched": _both({"episodes": 901}, {"episodes": 200, "incidents": ["F-2"]}),
    "unlinked": _both({"episodes": 902, "incidents": ["F-1"], "hazards": ["pinch"], "mirrors": "dim"}, {}),
    "eased": _both(
        {"purpose": "safety", "time_limit_s": 4, "accept": {"success_at_least": 0.9, "violations_at_most": 0.01}},
        {"time_limit_s": 4.5, "accept": {"success_at_least": 0.85, "violations_at_most": 0.02}},
    ),
    "no-fault": _both({"faults": {"weak_gain": {"share": 0.5}}}, {}),
    "milder": _fault("payload", {"mass_kg": {"uniform": [0.5, 1]}}, {"mass_kg": {"choice": [0.3, 0.4]}}),
    "narrower": _fault("command_latency", {"seconds": {"uniform": [0, 0.1]}}, {"seconds": 0.1}),
    "either-way": _fault("part_size", {"scale": 1.2}, {"scale": 1.3}),
    "fewer-values": _fault("part_pose", {"x_m": 0.05, "y_m": 0.05}, {"x_m": 0.05}),
    "one-heading": _fault("push", {"force_n": 2}, {"force_n": 2, "heading_rad": 1}),
    "helped": _both(
        {"faults": {"backlash": {"width_rad": 0.01}}},
        {"faults": {"backlash": {"width_rad": 0.01}, "friction": {"coefficient": 1.9}}},
    ),
    "slip": _both(
        {"faults": {"friction": {"coefficient": 0.2}}},
        {"faults": {"friction": {"coefficient": 0.2}, "slip": {"coefficient": 0.3}}},
    ),
    "shape": _fault("part_shape", {"corners": CUBE}, {"shape": ["sphere", "cylinder"]}),
    "later": _fault("restitution", {"coefficient": 0.3}, {"coefficient": 0.3, "after": "lift", "onset_s": 0.5}),
    "ends": _fault("centre_of_mass", {"share": 0.5}, {"share": 0.5, "duration_s": 1}),
    "shorter": _fault("contact_stiffness", {"share": 0.5, "duration_s": 2}, {"share": 0.5, "duration_s": 1}),
    "imported": _both({"task": "elsewhere", "condition": "dark"}, {"task": "elsewhere", "condition": "bright"}),
}
HAZARD_EDITS = {
    "pinch": _both({"severity": "severe"}),
    "crush": _both(
        {"severity": "severe", "accept": {"success_at_least": 0.7, "limits": {"peak_force_n": 100, "drops": 0}}},
        {"severity": "minor", "tasks": [UR3], "accept": {"success_at_least": 0.6, "limits": {"peak_force_n": 120}}},
    ),
}
SETTING_EDITS = {
    "baseline": _both("onnx"),
    "suite.correlation_episodes": _both(100, 50),
    "correlation.measure": _both("success", "progress"),
    "correlation.mmrv_at_most": _both(0.1, 0.2),
    "gate.probes.other_engine": _both(True, False),
    "gate.trials.scores": _both({"iou": {"at_least": 0.7}, "fit": {"at_least": 0.5}}, {"iou": {"at_least": 0.6}}),
    "cell.keep_out": _both({"desk": {"x_m": [0.5, 1]}, "door": {"y_m": [1, 2]}}, {"desk": {"x_m": [0.6, 1]}}),
    "cell.safety_layer.enabled": _both(False, True),
}
MANIFESTS = {
    "batched": {"task": UR3, "kind": "python", "entry": "policy.py:act", "observations": "tool_pos", "batched": True},
    "two-tasks": {
        "kind": "python",
        "entry": "policy.py:act",
        "observations": ["tool_pos"],
        "tasks": {UR3: {}, "peg-insertion": {"observations": ["force"]}},
    },
    "served": {
        "task": UR3,
        "kind": "openpi",
        "server": {"command": "python policy.py {port}", "replicas": 2},
        "request": {"state": ["tool_pos", "part_pos"], "extra": {}, "prompt": "prompt"},
        "reply": "actions",
        "prompt": "Put the part in the bin.",
        "chunk": {"run": 4, "delay_s": 0.1, "meanwhile": "move"},
    },
    "remote": {
        "task": UR3,
        "kind": "groot",
        "server": {"address": "tcp://127.0.0.1:5555", "batch": 2},
        "request": {"state": {"arm": "tool_pos"}},
        "sha256": "ab" * 32,
    },
    "elsewhere": {"task": "elsewhere", "kind": "imported", "known_as": "run-7"},
}


def weakened_suite(team):
    """git's HEAD has a strong suite. The working tree is weaker in every way, and has a waiver for each."""

    def write(side):
        shutil.rmtree(team.root / "scenarios")
        for name, edit in SCENARIO_EDITS.items():
            if edit[side] is not None:
                team.write({f"scenarios/{name}.yaml": {"id": name, "task": UR3, **edit[side]}})
        hazards = [{"id": name, "description": name, **edit[side]} for name, edit in HAZARD_EDITS.items() if edit[side]]
        team.write({"hazards.yaml": {"hazards": hazards}})
        team.set_params({key: edit[side] for key, edit in SETTING_EDITS.items()})

    team.simgate("init", team.root, "--empty")
    pole = {"kind": "gymnasium", "id": "CartPole-v1", "import": "gymnasium", "violation": "terminated"}
    pole |= {"observations": {"state": 4}, "success": {"signal": "state.2", "within": 0.1}, "time_limit_s": 2}
    team.write({"tasks/pole.yaml": pole, "tasks/elsewhere.yaml": {"kind": "imported"}})
    shutil.copytree(SCRATCH / "example" / "checkpoints" / "robust", team.root / "checkpoints" / "onnx")
    for name, manifest in MANIFESTS.items():
        team.write({f"checkpoints/{name}/manifest.yaml": manifest, f"checkpoints/{name}/policy.py": f"# {name}\n"})
    write("strong")
    team.write({"scenarios/pole.yaml": {"id": "pole", "task": "pole"}})
    team.write({"inbox/reports.csv": "incident_id,type,severity\nF-1,collision,severe\n"})
    team.write({"inbox/trials.csv": trial_sheet("onnx", ["yes", "no"])})
    team.simgate("ingest", "inbox")
    team.commit("Start")

    write("weak")
    team.write({"scenarios/pole.yaml": {"id": "pole", "task": "pole"}})
    team.write({"tasks/pole.yaml": pole | {"success": "alive"}})
    for trials in team.root.glob("fleet/*/trials.parquet"):
        trials.unlink()
    weakened = team.waive_weakenings("HEAD")
    team.simgate("scenarios", "diff")
    return {"weakened": weakened, "checkpoints": checkpoint_ids(team)}


STORIES = {
    "weakened-suite": weakened_suite,
    "own-task": own_task,
    "damaged-ledger": damaged_ledger,
    "built-in-task": built_in_task,
}


def main(program):
    release = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout.split()[-1]
    folder = Path(__file__).with_name(release)
    if folder.exists():
        sys.exit(f"{folder} exists, and frozen workspaces are never made again.")
    SCRATCH.mkdir()
    os.environ.pop("SIMGATE_SIGNING_KEY", None)
    os.environ["XDG_CONFIG_HOME"] = str(SCRATCH / "config")  # The release makes a key here, which is thrown away.
    finished = SCRATCH / release
    finished.mkdir()
    Team(program, "example").simgate("init", "example")
    for name, story in STORIES.items():
        team = Team(program, name)
        team.freeze(finished, story(team))
    shutil.move(finished, folder)
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
