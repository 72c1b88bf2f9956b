"""One module for each stage of dvc.yaml. Its `run` reads the stage's inputs, calls the library and writes its outputs."""
