"""Measure the accuracy of `simgate risk`, and how often its interval covers the truth.

Usage: python benchmarks/risk.py PART [--repeats N] [--episodes N] [--go1 FOLDER]

The parts:

    known        The sampler on functions whose rate is exactly 1e-4.
    brute-force  The Go1 under two shoves, sampled plainly in plain MuJoCo.
    reference    A narrower count of its exits from the lane, which runs only the draws that can leave it.
    agreement    Whether plain MuJoCo and simgate give the same outcomes on the same draws.
    go1          The sampler on the Go1, in plain MuJoCo.
    command      The installed command on the Go1.

FOLDER is a workspace that examples/go1/prepare.py has made. It is not changed.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rare_problems
import shoved_go1
from harness import SIMGATE, run_timed
from shoved_go1 import HALF_LANE_M, ShovedGo1

from simgate.arrays import Bools, Floats
from simgate.evidence.current import current_suite, find_entry
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.runtime import find_runtime
from simgate.search.rare.sampling import Results, sample_failures
from simgate.search.rare.space import ScenarioSpace
from simgate.search.runner import SearchRunner
from simgate.stats import binomial
from simgate.system.hashing import random_stream
from simgate.workspace.folder import WorkspaceFolder

LANE_RATE = 543 / 5_000_000
"""What `reference` gives."""
FALL_RATE = 23 / 390_000
"""What `brute-force` gives."""
_LEAST_SIDEWAYS_N = 200.0
_REFERENCE_BLOCKS = 5
_REFERENCE_DRAWS = 1_000_000
_TASK = "go1-walk"
_SEED = 21
"""The method was developed on other seeds."""


@dataclass(frozen=True)
class Repeat:
    """One estimate. An unmeasured probability counts as 0 toward the error."""

    probability: float | None
    lower: float
    upper: float
    fell_back: bool


def print_row(name: str, repeats: Sequence[Repeat], truth: float, episodes: int) -> None:
    """Print the relative error, how many times the episodes plain sampling needs for it, and the coverage."""
    error = np.sqrt(np.mean([((repeat.probability or 0.0) / truth - 1) ** 2 for repeat in repeats]))
    saving = (1 - truth) / (truth * error**2) / episodes
    covered = sum(repeat.lower <= truth <= repeat.upper for repeat in repeats)
    upper = np.median([repeat.upper for repeat in repeats]) / truth
    fell_back = sum(repeat.fell_back for repeat in repeats)
    print(
        f"| {name} | {error:.0%} | {saving:.0f} | {covered} of {len(repeats)} | {upper:.1f} | {fell_back} |", flush=True
    )


def sample_repeats(simulate: rare_problems.Simulate, dimensions: int, options: argparse.Namespace) -> list[Repeat]:
    repeats = []
    for number in range(options.repeats):
        rng = np.random.default_rng([_SEED, number])
        sampled = sample_failures(partial(_results, simulate, rng), dimensions, options.episodes, rng)
        repeats.append(Repeat(sampled.probability, sampled.lower, sampled.upper, bool(sampled.fallback)))
    return repeats


def _results(simulate: rare_problems.Simulate, rng: np.random.Generator, points: Floats) -> Results:
    failed, guide = simulate(points, rng)
    return Results(failed, np.zeros_like(failed), guide)


def known(options: argparse.Namespace) -> None:
    for problem in (*rare_problems.DEVELOPMENT, *rare_problems.HELD_OUT):
        repeats = sample_repeats(problem.simulate, problem.dimensions, options)
        print_row(f"{problem.name} | {problem.dimensions}", repeats, rare_problems.RATE, options.episodes)


def print_count(name: str, events: int, episodes: int) -> None:
    lower = binomial.lower_bound(events, episodes, 0.975)
    upper = binomial.upper_bound(events, episodes, 0.975)
    print(f"{name}: {events} in {episodes:,}, or {events / episodes:.3g} (95% interval {lower:.3g} to {upper:.3g})")


def brute_force(options: argparse.Namespace) -> None:
    go1 = ShovedGo1(options.go1)
    blocks = [go1.run_plainly(block) for block in range(*options.blocks)]
    episodes = len(blocks) * shoved_go1.BLOCK
    print_count("Falls", sum(int(walks.fell.sum()) for walks in blocks), episodes)
    print_count("Exits", sum(int((walks.off_line_m > HALF_LANE_M).sum()) for walks in blocks), episodes)
    print_count("Exits to the left", sum(int((walks.left_m > HALF_LANE_M).sum()) for walks in blocks), episodes)


def reference(options: argparse.Namespace) -> None:
    go1 = ShovedGo1(options.go1)
    blocks = [go1.run_sideways(block, _REFERENCE_DRAWS, _LEAST_SIDEWAYS_N) for block in range(_REFERENCE_BLOCKS)]
    exit_forces_n = np.concatenate([forces_n[walks.off_line_m > HALF_LANE_M] for walks, forces_n in blocks])
    print_count("Exits", len(exit_forces_n), _REFERENCE_BLOCKS * _REFERENCE_DRAWS)
    print(f"Ran the {sum(len(forces_n) for _, forces_n in blocks):,} draws with {_LEAST_SIDEWAYS_N:g} N sideways.")
    print(f"The gentlest exits took {np.sort(exit_forces_n)[:5].round()} N.")


def go1_sampler(options: argparse.Namespace) -> None:
    go1 = ShovedGo1(options.go1)

    def leaves_lane(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
        off_line_m = go1.run(points, shoved_go1.joint_errors(rng, len(points))).off_line_m
        return off_line_m > HALF_LANE_M, off_line_m

    def falls(points: Floats, rng: np.random.Generator) -> tuple[Bools, Floats]:
        walks = go1.run(points, shoved_go1.joint_errors(rng, len(points)))
        return walks.fell, walks.tilt_rad

    for name, simulate, truth in (("Go1 leaves its lane", leaves_lane, LANE_RATE), ("Go1 falls", falls, FALL_RATE)):
        print_row(name, sample_repeats(simulate, shoved_go1.DIMENSIONS, options), truth, options.episodes)


@contextmanager
def lane_workspace(go1: Path) -> Iterator[WorkspaceFolder]:
    """Copy the Go1's workspace, with the two shoves as its scenario and the lane as its task's rule."""
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        root = Path(shutil.copytree(go1, Path(folder) / "go1"))
        shutil.rmtree(root / "scenarios")
        (root / "scenarios").mkdir()
        (root / "scenarios" / "shoved-twice.yaml").write_text(json.dumps(shoved_go1.SCENARIO))
        code = root / "tasks" / _TASK / "task.py"
        code.write_text(code.read_text() + shoved_go1.LANE_TASK)
        binding = code.with_suffix(".yaml")
        metric = "metrics: {off_line_m: {reduce: max, unit: m, range: [0, 2], better: lower}}\n"
        binding.write_text(binding.read_text().replace("task.py:Walk", "task.py:WalkInLane") + metric)
        yield WorkspaceFolder(root)


def agreement(options: argparse.Namespace) -> None:
    points = np.random.default_rng(3).normal(size=(200, shoved_go1.DIMENSIONS)) + np.array([2.5, 0.7, 2.5, 0.7])
    with lane_workspace(options.go1) as workspace:
        space = ScenarioSpace(find_entry(current_suite(workspace, [_TASK]), [_TASK], "shoved-twice").scenario)
        runner = SearchRunner(workspace, find_runtime(workspace, _TASK, None), read_checkpoints(workspace)[0])
        outcomes = runner.run([space.draw_at(point, seed) for seed, point in enumerate(points.tolist())])
    in_simgate_m = np.array([outcome.metrics["off_line_m"] if outcome else np.nan for outcome in outcomes])
    joint_errors = np.vstack([shoved_go1.joint_errors(random_stream(seed, "start"), 1) for seed in range(len(points))])
    plain_m = ShovedGo1(options.go1).run(points, joint_errors).off_line_m
    differing = ((in_simgate_m > HALF_LANE_M) != (plain_m > HALF_LANE_M)).sum()
    print(f"{(plain_m > HALF_LANE_M).sum()} of {len(points)} leave the lane, and simgate differs in {differing}.")
    print(f"The median difference is {np.median(np.abs(in_simgate_m - plain_m)):.1g} m.")


def command(options: argparse.Namespace) -> None:
    with lane_workspace(options.go1) as workspace:
        for name, guide in (("--metric off_line_m", ["--metric", "off_line_m"]), ("no metric", [])):
            repeats = []
            for seed in range(options.repeats):
                arguments = ["shoved-twice", *guide, "--episodes", str(options.episodes), "--seed", str(seed), "--json"]
                answer = run_timed(SIMGATE, "risk", *arguments, cwd=workspace.root).json()
                repeats.append(
                    Repeat(answer["probability"], answer["lower"], answer["upper"], bool(answer["fallback"]))
                )
                print(repeats[-1], flush=True)
            print_row(f"Go1 leaves its lane, {name}", repeats, LANE_RATE, options.episodes)


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "known": known,
    "brute-force": brute_force,
    "reference": reference,
    "agreement": agreement,
    "go1": go1_sampler,
    "command": command,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--go1", type=Path)
    parser.add_argument("--blocks", type=int, nargs=2, default=(0, 39), help="The first block, and the one to stop at.")
    options = parser.parse_args()
    if options.part != "known" and not options.go1:
        parser.error("this part needs --go1")
    if options.part in ("known", "go1", "command"):
        print("| Problem | RMS error | Saving | Covered | Median upper end, over the truth | Fell back |")
    PARTS[options.part](options)


if __name__ == "__main__":
    main()
