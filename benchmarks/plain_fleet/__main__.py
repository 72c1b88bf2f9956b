"""Run cases on the fleet, and write each one's log to FOLDER/CASE.csv. Run it in benchmarks/."""

import argparse
import sys
from pathlib import Path

from plain_fleet.cases import load_cases
from plain_fleet.logs import UnfitCaseError, run_case, write_log
from plain_fleet.robots import ROBOTS


def main() -> None:
    cases = {case.name: case for half in load_cases().values() for case in half}
    parser = argparse.ArgumentParser(prog="python -m plain_fleet", description=__doc__)
    parser.add_argument("policies", type=Path, help="the folder with the subfolders t1 and go2")
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", choices=cases, metavar="case")
    arguments = parser.parse_args()

    chosen = [cases[name] for name in arguments.cases]
    robots = {name: ROBOTS[name](arguments.policies) for name in {case.robot for case in chosen}}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    refusals = []
    for case in chosen:
        try:
            episode = run_case(case, robots[case.robot])
        except UnfitCaseError as error:
            refusals.append(str(error))
            continue
        write_log(arguments.folder / f"{case.name}.csv", case, robots[case.robot], episode)
        print(f"{case.name}: {episode.result} at {episode.duration_s:.2f} s")
    if refusals:
        sys.exit("\n".join(refusals))


if __name__ == "__main__":
    main()
