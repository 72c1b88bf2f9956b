"""Retrain a held checkpoint on data made from its failures, and gate it again. All field data is synthetic.

Usage: python examples/retrain.py FOLDER

It makes a workspace as the demo does, in which a must-fix incident holds `fast`. It fine-tunes `fast` on the scenarios
that it failed, and a control on as many nominal episodes. Both also rehearse the other scenarios, on the same data, so
that neither forgets them. The script fails unless the first one ships. The control's result is shown whatever it is.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from demo import DEMONSTRATION_SHIP, HOLD, INCIDENT_ID, INSUFFICIENT, hold_fast, run_in_fresh_workspace, simgate

from simgate.commands.layout import table
from simgate.policies.checkpoints import read_checkpoint

sys.path.insert(0, str(Path(__file__).parent / "ur3"))
import fleet
from finetune import finetune

DRIVERS = ("expert", "checkpoint")
"""Data is exported once for each: the expert drives, and then it labels what `fast` does."""
EPISODES_PER_DRIVER = 300
REHEARSAL_EPISODES = 600
COMPARISON_EPISODES = 200
RATES = ("success", "violations")


def retrain(folder: Path) -> None:
    """Hold `fast`, fine-tune it on its failures and on nominal data, gate both results, and compare the three."""
    incident_scenario, held = hold_fast(folder)

    failure_data = export_for_each_driver(folder, "failures", "--failed", held["decision"])
    nominal_data = export_for_each_driver(folder, "nominal", "--scenario", "nominal")
    failed = [scenario["id"] for scenario in failure_data[0]["scenarios"]]
    others = [f"--scenario={name}" for name in _judged_scenarios(held) if name not in failed]
    rehearsal_data = export(folder, "rehearsal", REHEARSAL_EPISODES, "expert", "--edge", "0", *others)

    control = train_and_gate(folder, "control", [*nominal_data, rehearsal_data])
    retrained = train_and_gate(folder, "retrained", [*failure_data, rehearsal_data])
    simgate(folder, "audit", "trace", INCIDENT_ID)

    lines = compare(folder, [held, control, retrained], incident_scenario, failed)
    print("", *lines, f"Report: {retrained['report']}", sep="\n")
    if retrained["verdict"] != "ship":
        sys.exit("The example expected `retrained` to ship.")


def export(folder: Path, name: str, episodes: int, driver: str, *selection: str) -> Any:
    """Export a dataset that the scripted expert labels. `selection` are the flags that choose its episodes."""
    options = ["--checkpoint", "fast", "--expert", "scripted", "--drive", driver, "--episodes", str(episodes)]
    return simgate(folder, "dataset", "export", "--name", name, *options, *selection)


def export_for_each_driver(folder: Path, name: str, *selection: str) -> list[Any]:
    """Export one dataset in which the expert drives, and one in which `fast` does."""
    return [export(folder, f"{name}-{driver}", EPISODES_PER_DRIVER, driver, *selection) for driver in DRIVERS]


def train_and_gate(folder: Path, name: str, datasets: list[Any]) -> Any:
    """Fine-tune `fast` on the datasets, add the result as `name`, give it trials, and return the gate's decision."""
    fast = folder / "checkpoints" / "fast"
    frames = sum(dataset["frames"] for dataset in datasets)
    print(f"\nFine-tuning {name} on {frames:,} frames", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        dataset_folders = [Path(dataset["path"]) for dataset in datasets]
        finetune(fast / "policy.onnx", dataset_folders, Path(scratch) / "policy.onnx")
        manifest = (fast / "manifest.yaml").read_text().replace("and never met latency", "and then fine-tuned")
        (Path(scratch) / "manifest.yaml").write_text(manifest)
        trained_on = [f"--trained-on={dataset['dataset']}" for dataset in datasets]
        simgate(folder, "checkpoints", "add", scratch, "--name", name, *trained_on)

    print("The stand-in fleet runs its trials.")
    checkpoint = read_checkpoint(folder / "checkpoints" / name, fleet.CHECKOUT)
    fleet.write(folder / "inbox" / f"{name}-trials.csv", fleet.run_trials([checkpoint]))
    return simgate(folder, "run", "--candidate", name, expect=(HOLD, INSUFFICIENT, DEMONSTRATION_SHIP))


def compare(folder: Path, decisions: list[Any], incident_scenario: str, failed: list[str]) -> list[str]:
    """Return the lines of a table with a column for each decision's candidate.

    The failed scenarios are run again at one count of episodes, since the gate stops each as soon as it is decided.
    """
    other_failures = [name for name in failed if not name.startswith(incident_scenario)]
    scenarios = [incident_scenario, *other_failures, f"{incident_scenario}-harsher"]

    labels = []
    for name in scenarios:
        short_name = name.replace(incident_scenario, "incident")
        labels += [f"{short_name}: {rate}" for rate in RATES]
    labels += ["the other scenarios' checks", "verdict (demonstration)"]

    columns = []
    for decision in decisions:
        rates = _measure_rates(folder, decision["candidate"], scenarios)
        columns.append([*rates, _summarise_other_checks(decision, failed), decision["verdict"]])

    candidates = [decision["candidate"] for decision in decisions]
    return table(("", *candidates), zip(labels, *columns, strict=True))


def _judged_scenarios(decision: Any) -> list[str]:
    scenarios = []
    for check in decision["checks"]:
        kind, _, scenario = check["name"].partition("/")
        if kind == "success":
            scenarios.append(scenario)
    return scenarios


def _measure_rates(folder: Path, checkpoint: str, scenarios: list[str]) -> list[str]:
    """Roll the checkpoint out, and return a cell for each rate of each scenario."""
    selection = [f"--scenario={name}" for name in scenarios]
    rollout = simgate(folder, "rollout", "--checkpoint", checkpoint, "--episodes", str(COMPARISON_EPISODES), *selection)
    cells = []
    for scenario in rollout["scenarios"]:
        for name in RATES:
            rate = scenario[name]
            cells.append(f"{rate['events']}/{rate['finished']} ({rate['lower']:.0%} to {rate['upper']:.0%})")
    return cells


def _summarise_other_checks(decision: Any, failed: list[str]) -> str:
    """Say how many checks pass, apart from those of the scenarios that `fast` failed."""
    statuses = []
    for check in decision["checks"]:
        kind, _, subject = check["name"].partition("/")
        if kind in (*RATES, "regression", "incident") and subject not in failed:
            statuses.append(check["status"])
    passes = statuses.count("pass")
    return f"{passes} of {len(statuses)} pass"


if __name__ == "__main__":
    run_in_fresh_workspace(Path(sys.argv[1]).absolute(), retrain)
