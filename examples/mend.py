"""From a held checkpoint to one that ships, by way of the data that its failures make. All field data is synthetic.

Usage: python examples/mend.py FOLDER

It makes a workspace as the demo does, in which a must-fix incident holds `fast`. It fine-tunes `fast` on the scenarios
that it failed, and a control on as many nominal episodes. Both also rehearse the other scenarios, on the same data, so
that neither forgets them. The script fails unless the first one ships. The control's result is shown whatever it is.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from demo import hold_fast, in_a_fresh_workspace, simgate

from simgate.commands.layout import table
from simgate.policies.checkpoints import read_checkpoint

sys.path.insert(0, str(Path(__file__).parent / "ur3"))
import fleet
from finetune import finetune

KINDS = ("success", "violations")
EPISODES, REHEARSED = 300, 600
"""Each dataset of the first size is made twice: the expert drives, and then it labels what `fast` does."""


def export(folder: Path, name: str, episodes: int, drive: str, *scenarios: str) -> Any:
    options = ("--checkpoint", "fast", "--expert", "scripted", "--drive", drive, "--episodes", str(episodes))
    return simgate(folder, "dataset", "export", "--name", name, *options, *scenarios)


def train_and_gate(folder: Path, name: str, datasets: list[Any]) -> Any:
    held = folder / "checkpoints" / "fast"
    with tempfile.TemporaryDirectory() as scratch:
        print(f"\nFine-tuning {name} on {sum(one['frames'] for one in datasets):,} frames", flush=True)
        finetune(held / "policy.onnx", [Path(one["path"]) for one in datasets], Path(scratch) / "policy.onnx")
        manifest = (held / "manifest.yaml").read_text().replace("and never met latency", "and then fine-tuned")
        (Path(scratch) / "manifest.yaml").write_text(manifest)
        simgate(
            folder,
            "checkpoints",
            "add",
            scratch,
            "--name",
            name,
            *(f"--trained-on={one['dataset']}" for one in datasets),
        )
    print("The stand-in fleet runs its trials.")
    fleet.write(
        folder / "inbox" / f"{name}-trials.csv",
        list(fleet.trials([read_checkpoint(folder / "checkpoints" / name, fleet.CHECKOUT)])),
    )
    return simgate(folder, "run", "--candidate", name, expect=(10, 11, 12))


def compared(folder: Path, decisions: list[Any], incident: str, failed: list[str]) -> list[str]:
    """The scenarios are run again at one count, since the gate stops each as soon as it is decided."""
    names, columns = [incident, *(name for name in failed if not name.startswith(incident)), f"{incident}-harsher"], []
    for one in decisions:
        options = ("--checkpoint", one["candidate"], "--episodes", "200", *(f"--scenario={name}" for name in names))
        rates = [found[kind] for found in simgate(folder, "rollout", *options)["scenarios"] for kind in KINDS]
        statuses = [
            check["status"]
            for check in one["checks"]
            for kind, _, subject in [check["name"].partition("/")]
            if kind in (*KINDS, "regression", "incident") and subject not in failed
        ]
        cells = [f"{rate['events']}/{rate['finished']} ({rate['lower']:.0%} to {rate['upper']:.0%})" for rate in rates]
        columns.append([*cells, f"{statuses.count('pass')} of {len(statuses)} pass", one["verdict"]])
    labels = [f"{name.replace(incident, 'incident')}: {kind}" for name in names for kind in KINDS]
    rows = zip([*labels, "the other scenarios' checks", "verdict (demonstration)"], *columns, strict=True)
    return table(("", *(one["candidate"] for one in decisions)), rows)


def mend(folder: Path) -> None:
    made, held = hold_fast(folder)
    drives = ("expert", "checkpoint")
    failures = [export(folder, f"failures-{who}", EPISODES, who, "--failed", held["decision"]) for who in drives]
    nominal = [export(folder, f"nominal-{who}", EPISODES, who, "--scenario", "nominal") for who in drives]
    failed = [one["id"] for one in failures[0]["scenarios"]]
    passed = [name for check in held["checks"] for kind, _, name in [check["name"].partition("/")] if kind == "success"]
    rest = (f"--scenario={name}" for name in passed if name not in failed)
    rehearsal = export(folder, "rehearsal", REHEARSED, "expert", "--edge", "0", *rest)

    control = train_and_gate(folder, "control", [*nominal, rehearsal])
    mended = train_and_gate(folder, "mended", [*failures, rehearsal])
    simgate(folder, "audit", "trace", "T-1")
    print("", *compared(folder, [held, control, mended], made["id"], failed), f"Report: {mended['report']}", sep="\n")
    if mended["verdict"] != "ship":
        sys.exit("The example expected `mended` to ship.")


if __name__ == "__main__":
    in_a_fresh_workspace(Path(sys.argv[1]).absolute(), mend)
