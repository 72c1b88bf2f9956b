"""What a checkpoint's hash covers."""

from pathlib import Path, PurePosixPath

from simgate.system.hashing import files_in, hash_files

MANIFEST = "manifest.yaml"


def hash_content(folder: Path) -> str:
    """Every file of a checkpoint but its manifest, which counts by its meaning and not by its text."""
    return hash_files(folder, (file for file in files_in(folder) if file != folder / MANIFEST))


def weights_beside(model: Path) -> list[str]:
    """The files in or below its folder that hold an ONNX model's weights. torch writes one by default."""
    if model.suffix.lower() != ".onnx":
        return []
    import onnx

    try:
        tensors = onnx.load(model, load_external_data=False).graph.initializer
    except Exception:  # Loading it as a policy says what is wrong.
        return []
    named = {PurePosixPath(one.value) for tensor in tensors for one in tensor.external_data if one.key == "location"}
    return sorted(str(path) for path in named if not path.is_absolute() and ".." not in path.parts)
