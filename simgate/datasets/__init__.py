"""Turn scenarios into training data, and record what a checkpoint was trained on.

`make_dataset` is the entry point of an export. It resolves a `Recipe` against the workspace, works out a `DatasetPlan`,
and has an exporter write the files.
"""
