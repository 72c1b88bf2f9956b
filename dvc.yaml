# The nightly pipeline. `dvc repro` runs it, and `simgate run` runs it as a Prefect flow and records the decision.
# Each `simgate stage NAME` is the module stages/NAME.py of the simgate project.
# The stages that make training data are in datasets/dvc.yaml, and no night runs them.
stages:
  prepare:
    desc: Write down what DVC cannot see for itself, such as the date and the versions of simgate and the engine.
    cmd: simgate stage prepare
    always_changed: true
    outs:
      - results/adverse.json
      - results/code.json
      - results/earned.json
      - results/growth.json
      - results/hazards.json
      - results/history.json
      - results/lineup.json
      - results/pins.json
      - results/risks.json
      - results/runtime.json
      - results/shipped.json
      - results/soundness.json
      - results/sources.json
      - results/today.json
      - results/training.json
      - results/training.parquet
      - results/waivers.json

  ingest:
    desc: Ingest what is new in the inbox, and hand on the fleet's whole record.
    cmd: simgate stage ingest
    always_changed: true
    deps:
      - results/lineup.json
    outs:
      - results/failures.parquet
      - results/incidents.parquet
      - results/intake.json
      - results/motion.parquet
      - results/trials.parquet

  identify:
    desc: Fit each robot to its latest logs, and compare that with its pinned fit.
    cmd: simgate stage identify
    deps:
      - results/code.json
      - results/motion.parquet
      - results/pins.json
      - results/runtime.json
    outs:
      - results/fits.json

  scenarios:
    desc: Join the library, the proposals and the provisional scenarios into the suite.
    cmd: simgate stage scenarios
    deps:
      - ${paths.scenarios}
      - results/code.json
      - results/earned.json
      - results/growth.json
      - results/hazards.json
      - results/incidents.parquet
      - results/lineup.json
      - results/pins.json
      - results/runtime.json
    params:
      - cell
      - expand
      - suite
    outs:
      - results/suite.json

  rollout:
    desc: Run each scenario until it is decided. The episode store keeps any episode from running twice.
    cmd: simgate stage rollout
    deps:
      - results/code.json
      - results/lineup.json
      - results/runtime.json
      - results/suite.json
    params:
      - gate
    outs:
      - results/episodes.parquet
      - results/idle.parquet

  repeat:
    desc: Run a sample of the episodes again, to see that they repeat. DVC cannot know what they depend on.
    cmd: simgate stage repeat
    always_changed: true
    deps:
      - results/episodes.parquet
      - results/lineup.json
      - results/runtime.json
      - results/today.json
    outs:
      - results/repeats.json

  correlate:
    desc: Measure how well the simulator predicts the trials, and say where the two differ.
    cmd: simgate stage correlate
    deps:
      - results/code.json
      - results/episodes.parquet
      - results/failures.parquet
      - results/fits.json
      - results/incidents.parquet
      - results/lineup.json
      - results/pins.json
      - results/suite.json
      - results/trials.parquet
    params:
      - correlation
      - gate
    outs:
      - results/validity.json

  gate:
    desc: Reach the verdict. The stage succeeds whichever it is.
    cmd: simgate stage gate
    deps:
      - results/adverse.json
      - results/code.json
      - results/episodes.parquet
      - results/fits.json
      - results/history.json
      - results/idle.parquet
      - results/incidents.parquet
      - results/intake.json
      - results/lineup.json
      - results/pins.json
      - results/repeats.json
      - results/risks.json
      - results/runtime.json
      - results/shipped.json
      - results/soundness.json
      - results/sources.json
      - results/suite.json
      - results/today.json
      - results/training.json
      - results/training.parquet
      - results/trials.parquet
      - results/validity.json
      - results/waivers.json
    params:
      - correlation
      - gate
    outs:
      - results/decision.json
      - results/standard.json

  illustrate:
    desc: Draw each hazard's curve, and replay the worst failures. Neither bears on the verdict.
    cmd: simgate stage illustrate
    deps:
      - results/code.json
      - results/episodes.parquet
      - results/lineup.json
      - results/runtime.json
      - results/suite.json
    params:
      - expand
      - gate
      - report
    outs:
      - results/curves.json
      - results/replays.json

  search:
    desc: Spend the night's budget on a search for failures, or hand on the last one. It does not bear on the verdict.
    cmd: simgate stage search
    always_changed: true
    deps:
      - results/decision.json
      - results/lineup.json
      - results/runtime.json
    outs:
      - results/search.json

  report:
    desc: Write the report, the safety case, and the summaries for a pull request and for CI.
    cmd: simgate stage report
    deps:
      - results/code.json
      - results/curves.json
      - results/decision.json
      - results/episodes.parquet
      - results/fits.json
      - results/history.json
      - results/incidents.parquet
      - results/intake.json
      - results/lineup.json
      - results/pins.json
      - results/replays.json
      - results/risks.json
      - results/search.json
      - results/standard.json
      - results/suite.json
      - results/trials.parquet
      - results/validity.json
    outs:
      - results/junit.xml
      - results/report.html
      - results/safety-case.html
      - results/safety-case.json
      - results/summary.md
