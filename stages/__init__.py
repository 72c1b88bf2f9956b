"""One module for each stage of dvc.yaml. `simgate stage NAME` calls the `run` function of the module NAME.

Each `run` reads the stage's inputs, calls the library and writes the stage's outputs. They go in this order: prepare,
ingest, identify, scenarios, rollout, repeat, correlate, gate, illustrate, report. `dataset` is in datasets/dvc.yaml.
"""
