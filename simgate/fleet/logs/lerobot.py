"""LeRobot datasets, v2.1 and v3.0. Each file under data/ is a log, and meta/info.json names its joints."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simgate.errors import InputError
from simgate.fleet.tables.base import Sheet
from simgate.system.text import decode

INFO_PATH = "meta/info.json"


def dataset_folder_of(name: str) -> str | None:
    """Return the folder, with its slash, of the dataset that a file belongs to, or None if it is not a data file."""
    match = re.fullmatch(r"(.*/)?data/chunk-\d+/[^/]+\.parquet", name)
    if not match:
        return None
    return match[1] or ""


def read_info(data: bytes) -> dict[str, Any]:
    """Parse a dataset's meta/info.json, and check that simgate reads its version."""
    try:
        info = json.loads(decode(data))
    except (ValueError, RecursionError) as error:
        raise InputError(f"its dataset's {INFO_PATH} is not valid JSON: {error}.") from error
    if not isinstance(info, dict) or not isinstance(info.get("features"), dict):
        raise InputError(f"its dataset's {INFO_PATH} has no `features`.")
    version = info.get("codebase_version", "v2")
    if not str(version).lstrip("v").startswith(("2", "3")):
        raise InputError(f"its dataset is LeRobot {version}, and simgate reads v2.0 to v3.0.")
    return info


def with_feature_names(sheet: Sheet, info: Mapping[str, Any]) -> Sheet:
    """Return the sheet with its numbered columns named, so that action.0 becomes action.shoulder_pan.pos."""
    new_headers = {}
    for key, feature in info["features"].items():
        if isinstance(feature, dict):
            for index, name in enumerate(feature_item_names(feature.get("names"), feature.get("shape"))):
                new_headers[f"{key}.{index}"] = f"{key}.{name}"
    return replace(sheet, headers=[new_headers.get(header, header) for header in sheet.headers])


def feature_item_names(declared: Any, shape: Any) -> list[str]:
    """Return the names of a feature's items, or an empty list unless each item has a name of its own.

    They may be declared as a list, as lists under keys such as `motors`, or as an index for each name.
    """
    if isinstance(declared, dict):
        is_indexed = all(isinstance(index, int) for index in declared.values())
        declared = sorted(declared, key=declared.__getitem__) if is_indexed else list(declared.values())
    if not isinstance(declared, list):
        return []
    names: list[str] = []
    for entry in declared:
        group = entry if isinstance(entry, list) else [entry]
        names.extend(map(str, group))
    fits_shape = str(shape).strip("[']") == str(len(names))  # The shape may be 6, [6] or ["6"].
    are_distinct = len(set(names)) == len(names)
    return names if fits_shape and are_distinct else []
