"""The files that make up a checkpoint, and their hash."""

from pathlib import Path, PurePosixPath

from simgate.system.hashing import files_in, hash_files

MANIFEST = "manifest.yaml"


def hash_content(folder: Path) -> str:
    """Hash every file of a checkpoint but its manifest, which counts by its meaning and not by its text."""
    return hash_files(folder, (file for file in files_in(folder) if file != folder / MANIFEST))


def external_weight_files(model: Path) -> list[str]:
    """Return the files that contain an ONNX model's external weights, which torch writes by default.

    The paths are relative to the model's folder. Any that lead outside that folder are left out.
    """
    if model.suffix.lower() != ".onnx":
        return []
    import onnx

    try:
        tensors = onnx.load(model, load_external_data=False).graph.initializer
    except Exception:  # Loading it as a policy says what is wrong.
        return []
    paths = set()
    for tensor in tensors:
        for entry in tensor.external_data:
            if entry.key == "location":
                paths.add(PurePosixPath(entry.value))
    return sorted(str(path) for path in paths if not path.is_absolute() and ".." not in path.parts)
