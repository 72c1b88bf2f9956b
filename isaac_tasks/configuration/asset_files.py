"""Find the local files that a registered task's scene is made from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

_ASSET_KEYS = ("usd_path", "asset_path")


def find_asset_files(config: Any) -> list[str]:
    """Return the local files that the scene is made from, with all the files that those refer to."""
    files: set[str] = set()
    for path in map(Path, _asset_paths(config.to_dict())):
        if path.is_file():
            files.update(str(file) for file in _with_dependencies(path))
    return sorted(files)


def _asset_paths(value: object, key: object = "") -> Iterator[str]:
    """Yield every text under one of `_ASSET_KEYS`, at any depth. `key` is the key that `value` lies under."""
    if isinstance(value, dict):
        for inner_key, inner_value in value.items():
            yield from _asset_paths(inner_value, inner_key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _asset_paths(item, key)
    elif isinstance(value, str) and key in _ASSET_KEYS:
        yield str(value)


def _with_dependencies(file: Path) -> list[Path]:
    if not file.suffix.startswith(".usd"):
        return [file]
    from pxr import UsdUtils

    layers, assets, _ = UsdUtils.ComputeAllDependencies(str(file))
    layer_files = [Path(layer.realPath) for layer in layers]
    asset_files = [Path(asset) for asset in assets]
    return [file, *layer_files, *asset_files]
