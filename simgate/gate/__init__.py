"""The release gate: from episodes and trials to a verdict of `ship`, `hold` or `insufficient`.

Start at `decision.decide`. It runs every check, and the verdict is `hold` if any check shows a miss, `ship` if some
check passes and none is `hold` or `insufficient`, and `insufficient` otherwise. docs/gate.md lists the checks.

From the episodes table to checks on the simulation:

1. `episodes` runs the candidate and the baseline on the same seeds, which gives the episodes table.
   `interim_analyses` has the counts at which a scenario may stop, and `allocation` chooses those that go on.
2. `rates` marks each row that had a violation, and defines a `Rate` with its bounds.
3. `outcomes` turns the table into arrays by scenario, and counts successes, violations, losses and gains.
4. `scenario_tests` compares the bounds on those counts with each scenario's thresholds and with the baseline.
   `metric_tests` does the same for the means of metrics.
5. `repeatability` runs a sample of the episodes again, to show that they depend on their seeds alone.

From the trials table to checks on the hardware:

6. `starts` and `sheets` tie a planned trial to its simulated start and to its sheet's row and design.
7. `trial_series` puts the candidate's held-out trials in the order in which they are judged.
8. `trial_tests` compares the bounds on them with the thresholds, under a design that was fixed beforehand.
   `families` pools the trials of several tasks into one sample, and `floors` screens each of those tasks.

What earlier decisions add, so that asking again or asking less gains nothing:

9. `history` has the earlier attempts, and the designs under which trials did not pass.
   `integrity` checks that the ledger of those decisions is undamaged.
10. `criteria` records all that a checkpoint must meet, with the hashes of plug-ins from `plugin_code`. `weakening`
    finds where that has been eased, and `upgrades` where a release of simgate has changed it.
11. `adverse` has what counted against the candidate before, and what would clear it. `circumstances` identifies
    what each check asked, so that a renamed or eased check is still recognised.
12. `waivers` has the findings that a person has accepted.

From the checks to the verdict:

13. `inputs` reads the files of the earlier stages into the `GateEvidence` of `evidence`.
14. `checklist` runs each check in the `checks` package on that. A check has a status, and its reason in words.
    `family_checklist` runs those that a family of tasks has together.
15. `decision` reaches the verdict, and defines the record of it. `task_findings` sums up each task.

`risks` has the estimates of rare failures, which `checks.risks` judges.

The `validity` package measures how far the simulator can be trusted, and `planning` plans the trials. The statistics
are in `simgate.stats`.
"""
