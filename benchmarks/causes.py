"""See whether `simgate expand` finds the hidden causes in the logs of a fleet that shares no code with simgate.

The fleet is benchmarks/plain_fleet. Each case is one logged episode, and gets a new workspace, so that no search gains
from another. Its time is that of `simgate expand`, against a Prefect server that is running. The CPU time includes
the command's workers, and leaves out that server. A control is a healthy episode that an operator stopped.
"""

import argparse
import hashlib
import json
import os
import resource
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import SIMGATE, prefect_server, run_timed, scratch_workspace
from plain_fleet.cases import HALVES, Answer, Case, load_cases
from plain_fleet.logs import OPERATOR_STOP
from plain_fleet.robots import CARRY_ARM, ROBOTS

HERE = Path(__file__).parent
CHECKOUT = HERE.parent


@dataclass(frozen=True)
class CaseResult:
    """What `simgate expand` said about one case."""

    case: Case
    scenarios: list[dict[str, Any]]
    """The key `scenarios` of its JSON."""
    wall_s: float
    cpu_s: float

    @property
    def cause(self) -> str:
        """Return the strongest claim that it made, or `no answer` if it made none."""
        claims = {scenario.get("cause") for scenario in self.scenarios}
        return next((claim for claim in ("identified", "consistent", "unexplained") if claim in claims), "no answer")

    @property
    def named(self) -> list[Answer]:
        """Return the faults that it fitted to the log in making that claim."""
        fits = [scenario.get("fit") for scenario in self.scenarios if scenario.get("cause") == self.cause]
        return [Answer(fault["name"], fault["target"]) for fit in fits if fit for fault in fit["faults"]]

    @property
    def is_identified_rightly(self) -> bool:
        """Return whether it identified the true fault and target, and nothing besides."""
        return self.cause == "identified" and bool(self.named) and set(self.named) <= set(self.case.answers)

    @property
    def is_identified_wrongly(self) -> bool:
        return self.cause == "identified" and not self.is_identified_rightly

    @property
    def mark(self) -> str:
        if self.is_identified_wrongly:
            return "WRONG"
        if self.case.kind == "listed":
            return "right" if self.is_identified_rightly else "missed"
        if self.case.kind == "unlisted":
            return "right" if self.cause == "unexplained" else "missed"
        return "missed" if self.cause == "no answer" else "right"


class Bench:
    """The work folder, with the fleet's logs and a workspace for each case."""

    def __init__(self, folder: Path, policies: Path, torch_python: Path) -> None:
        self.folder = folder
        self.policies = policies
        self.torch_python = torch_python

    def log_path(self, case: Case) -> Path:
        """Return where the case's log is kept. The path changes with the fleet's code, so no stale log is used."""
        sources = sorted(
            path for folder in (HERE / "plain_fleet", CARRY_ARM) for path in folder.rglob("*") if _is_source(path)
        )
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        return self.folder / "logs" / digest[:12] / f"{case.name}.csv"

    def write_logs(self, cases: list[Case]) -> None:
        """Have the fleet write the logs that are not there yet."""
        for robot in ROBOTS:
            missing = [case for case in cases if case.robot == robot and not self.log_path(case).exists()]
            if missing:
                python = self.torch_python if robot == "go2" else sys.executable
                folder = self.log_path(missing[0]).parent
                names = [case.name for case in missing]
                run_timed(python, "-m", "plain_fleet", self.policies, folder, *names, cwd=HERE)

    def make_workspace(self, robot: str, root: Path) -> None:
        """Make a robot's workspace as its example does. It gets only a mapping, which names the log's flags."""
        if robot == "arm":
            run_timed(SIMGATE, "init", root, "--empty")
            shutil.copytree(CARRY_ARM / "task", root / "tasks" / ROBOTS[robot].task)
            shutil.copytree(CARRY_ARM / "checkpoint", root / "checkpoints" / ROBOTS[robot].checkpoint)
        else:
            script = CHECKOUT / "examples" / robot / "make_workspace.py"
            interpreter = [self.torch_python] if robot == "go2" else []
            run_timed(sys.executable, script, root, self.policies / robot, *interpreter)

        flags = {flag: flag for flag in (*ROBOTS[robot].failures, OPERATOR_STOP)}
        (root / "mappings").mkdir(exist_ok=True)
        (root / "mappings" / "fleet.yaml").write_text(json.dumps({"files": ["*.csv"], "flags": flags}))

    def ingest(self, case: Case) -> Path:
        """Return a new workspace that has ingested the case's log. Neither is named for the case."""
        root = Path(tempfile.mkdtemp(prefix=f"{case.robot}-", dir=self.folder))
        self.make_workspace(case.robot, root)
        (root / "inbox").mkdir(exist_ok=True)
        shutil.copyfile(self.log_path(case), root / "inbox" / "log.csv")
        run_timed(SIMGATE, "ingest", "inbox", cwd=root)
        return root

    def expand(self, case: Case) -> CaseResult:
        """Run `simgate expand` on the case, and save its answer and its workspace under `results`."""
        root = self.ingest(case)
        cpu_before_s = _cpu_of_children_s()
        run = run_timed(SIMGATE, "expand", "--json", cwd=root)
        cpu_s = _cpu_of_children_s() - cpu_before_s

        saved = self.folder / "results" / case.name
        shutil.rmtree(saved, ignore_errors=True)
        shutil.move(root, saved)
        saved.with_suffix(".json").write_text(json.dumps(run.json() | {"wall_s": run.wall_s, "cpu_s": cpu_s}, indent=1))
        return CaseResult(case, run.json()["scenarios"], run.wall_s, cpu_s)

    def saved_result(self, case: Case) -> CaseResult | None:
        """Return what an earlier run saved for the case, if anything."""
        path = self.folder / "results" / f"{case.name}.json"
        if not path.exists():
            return None
        saved = json.loads(path.read_text())
        return CaseResult(case, saved["scenarios"], saved["wall_s"], saved["cpu_s"])


def _is_source(path: Path) -> bool:
    return path.suffix in (".py", ".xml")


def _cpu_of_children_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def format_row(result: CaseResult) -> str:
    case = result.case
    truth = str(case.answers[0]) if case.answers else f"({case.kind})"
    named = "" if result.cause == "unexplained" else ", ".join(map(str, result.named))
    times = f"{result.wall_s:5.0f}{result.cpu_s:5.0f}"
    return f"{case.name:<30}{truth:<41}{result.mark:<8}{times}  {result.cause:<12}{named}".rstrip()


def summary_lines(results: list[CaseResult]) -> Iterator[str]:
    """Yield the figures of one half. The controls are counted apart, and not among all cases."""

    def share(label: str, kinds: tuple[str, ...], counts: Callable[[CaseResult], bool]) -> Iterator[str]:
        verdicts = [counts(result) for result in results if result.case.kind in kinds]
        if verdicts:
            yield f"{label}: {sum(verdicts)} of {len(verdicts)} ({statistics.mean(verdicts):.0%})"

    with_cause = ("listed", "unlisted")
    yield from share("Listed causes identified rightly", ("listed",), lambda result: result.is_identified_rightly)
    yield from share("All cases identified wrongly", with_cause, lambda result: result.is_identified_wrongly)
    yield from share("Unlisted causes unexplained", ("unlisted",), lambda result: result.cause == "unexplained")
    yield from share("Controls given a cause", ("control",), lambda result: result.is_identified_wrongly)

    timed = [result for result in results if result.case.kind in with_cause]
    if timed:
        wall_s = statistics.median(result.wall_s for result in timed)
        cpu_s = statistics.median(result.cpu_s for result in timed)
        yield f"Median time for a case: {wall_s:.0f} s, and {cpu_s:.0f} CPU-s"


def parse_arguments(names: list[str]) -> argparse.Namespace:
    public_data = Path(os.environ.get("SIMGATE_PUBLIC_DATA", CHECKOUT.parent / "shared" / "data"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the work folder, which keeps the logs and each case's results")
    parser.add_argument("--half", choices=HALVES, help="default: both")
    parser.add_argument("--robot", choices=ROBOTS, help="default: all three")
    parser.add_argument("--cases", nargs="+", choices=names, metavar="CASE", help="default: all")
    parser.add_argument("--resume", action="store_true", help="use the results that the folder has, and run the rest")
    parser.add_argument(
        "--policies", type=Path, default=public_data / "policies", help="the folder with the subfolders t1 and go2"
    )
    parser.add_argument(
        "--torch-python",
        type=Path,
        default=CHECKOUT / ".venv-isaac" / "bin" / "python",
        help="an interpreter with MuJoCo and torch, for the Go2",
    )
    return parser.parse_args()


def is_chosen(case: Case, half: str, arguments: argparse.Namespace) -> bool:
    is_named = arguments.cases is None or case.name in arguments.cases
    return is_named and arguments.half in (None, half) and arguments.robot in (None, case.robot)


def check_inputs(cases: list[Case], bench: Bench) -> None:
    """Exit with a message if there is nothing to run, or if a robot lacks its files or its interpreter."""
    if not cases:
        sys.exit("No case matches those options.")
    robots = {case.robot for case in cases}
    for robot in sorted(robots - {"arm"}):
        if not (bench.policies / robot).is_dir():
            sys.exit(f"There is no {bench.policies / robot}. Give --policies, or choose --robot arm.")
    if "go2" in robots and not bench.torch_python.exists():
        sys.exit(f"There is no {bench.torch_python}. The Go2 needs --torch-python.")


def main() -> None:
    halves = load_cases()
    arguments = parse_arguments([case.name for cases in halves.values() for case in cases])
    chosen = {half: [case for case in cases if is_chosen(case, half, arguments)] for half, cases in halves.items()}
    all_chosen = [case for cases in chosen.values() for case in cases]
    bench = Bench(arguments.folder.absolute(), arguments.policies.absolute(), arguments.torch_python.absolute())
    check_inputs(all_chosen, bench)
    (bench.folder / "results").mkdir(parents=True, exist_ok=True)
    bench.write_logs(all_chosen)

    with scratch_workspace(empty=True) as server_workspace, prefect_server(server_workspace):
        for half, cases in chosen.items():
            if not cases:
                continue
            print(f"\nThe {half.replace('_', '-')} half\n{'case':<30}{'truth':<49}    s  CPU  answer")
            results = []
            for case in cases:
                saved = bench.saved_result(case) if arguments.resume else None
                results.append(saved or bench.expand(case))
                print(format_row(results[-1]), flush=True)
            print(*summary_lines(results), sep="\n")


if __name__ == "__main__":
    main()
