"""LeRobot datasets, v2.1 and v3.0. Each file under data/ is a log, and meta/info.json names its joints."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simgate.errors import InputError
from simgate.fleet.tables.base import Sheet
from simgate.system.text import decode

INFO = "meta/info.json"


def dataset_of(name: str) -> str | None:
    """The folder, with its slash, of the dataset that a data file of this name would belong to."""
    found = re.fullmatch(r"(.*/)?data/chunk-\d+/[^/]+\.parquet", name)
    return (found[1] or "") if found else None


def read_info(data: bytes) -> dict[str, Any]:
    try:
        info = json.loads(decode(data))
    except (ValueError, RecursionError) as error:
        raise InputError(f"its dataset's {INFO} is not valid JSON: {error}.") from error
    if not isinstance(info, dict) or not isinstance(info.get("features"), dict):
        raise InputError(f"its dataset's {INFO} has no `features`.")
    if not str(version := info.get("codebase_version", "v2")).lstrip("v").startswith(("2", "3")):
        raise InputError(f"its dataset is LeRobot {version}, and simgate reads v2.0 to v3.0.")
    return info


def with_names(sheet: Sheet, info: Mapping[str, Any]) -> Sheet:
    """action.0 becomes action.shoulder_pan.pos."""
    names = {
        f"{key}.{index}": f"{key}.{name}"
        for key, feature in info["features"].items()
        if isinstance(feature, dict)
        for index, name in enumerate(names_of(feature.get("names"), feature.get("shape")))
    }
    return replace(sheet, headers=[names.get(header, header) for header in sheet.headers])


def names_of(given: Any, shape: Any) -> list[str]:
    """They come as a list, as lists under keys such as `motors`, or as a name for each index."""
    if isinstance(given, dict):
        indexed = all(isinstance(index, int) for index in given.values())
        given = sorted(given, key=given.__getitem__) if indexed else list(given.values())
    parts = given if isinstance(given, list) else []
    names = [str(name) for part in parts for name in (part if isinstance(part, list) else [part])]
    return names if str(shape).strip("[']") == str(len(names)) and len(set(names)) == len(names) else []
