"""One module for each stage of dvc.yaml. Its `run` reads the inputs, calls the library and writes the outputs."""
