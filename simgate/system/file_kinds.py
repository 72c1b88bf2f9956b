"""Recognise by their names the files that lie beside evidence and contain none."""

from pathlib import PurePosixPath

_MEDIA = ".png .jpg .jpeg .gif .webp .svg .bmp .heic .mp4 .mov .avi .mkv .webm .wav .mp3"
_MODELS = ".stl .obj .ply .dae .glb .usd .usda .usdc .urdf .onnx .pt .safetensors"
_TOOLS = ".py .pyc .sh .dvc .swp"
_SUFFIXES = frozenset(f"{_MEDIA} {_MODELS} {_TOOLS}".split())
_PAPERWORK = frozenset(f"{_MEDIA} .md .rst .txt .log .pdf .html .ipynb .docx .xlsx .dvc .bak .orig".split())
_NAMES = ("readme", "license", "licence", "notice", "copying", "citation", "desktop.ini")


def contains_no_evidence(name: str) -> bool:
    """Say whether a file's name marks it as a picture, a video, a model, a script or a README."""
    path = PurePosixPath(name.lower())
    return path.suffix in _SUFFIXES or path.stem in _NAMES or path.name in _NAMES


def is_paperwork(name: str) -> bool:
    """Say whether a file's name marks it as written for people, and not for a program to load."""
    path = PurePosixPath(name.lower())
    return path.suffix in _PAPERWORK or path.stem in _NAMES or path.name.startswith(".")
