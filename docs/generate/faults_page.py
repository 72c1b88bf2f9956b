"""The reference of faults, from their classes."""

from collections.abc import Iterator

from markup import code_list, docstring, table

from simgate.faults.base import TIMING_QUANTITIES, Fault, Quantity
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.tasks.registry import zoo_specs

EXAMPLE_TASK = "ur3-pick-place"
INTRODUCTION = """\
These are the built-in faults. [Faults](faults.md) shows how to write one into a scenario, and which engine has which.
A task may narrow a range, and has its own targets: `simgate tasks NAME` lists them.

A fault that can begin and end within an episode also takes these values:"""
_COLUMNS = ("Value", "Range", "Default", "Meaning")


def faults_page() -> list[str]:
    """Return the page's blocks of Markdown."""
    blocks = [
        "# Fault reference",
        INTRODUCTION,
        table(_COLUMNS, (_row(key, TIMING_QUANTITIES[key]) for key in TIMING_QUANTITIES)),
    ]
    faults = [FAULTS[name] for name in Catalogue().fault_names]
    for category in dict.fromkeys(fault.category for fault in faults):
        blocks.append(f"## {category.capitalize()}")
        for fault in faults:
            if fault.category == category:
                blocks += _section(fault)
    return blocks


def _section(fault: type[Fault]) -> Iterator[str]:
    yield f"### `{fault.name}`"
    yield docstring(fault)
    remarks = []
    targets = zoo_specs()[EXAMPLE_TASK].targets(fault.name)
    if targets:
        remarks.append(f"Targets on the UR3: {code_list(targets)}.")
    if TIMING_QUANTITIES.keys().isdisjoint(fault.all_quantities()):
        remarks.append("It lasts the whole episode.")
    yield " ".join(remarks)
    yield table(_COLUMNS, (_row(key, quantity) for key, quantity in fault.quantities.items()))


def _row(key: str, quantity: Quantity) -> tuple[str, str, str, str]:
    if quantity.default is not None:
        default = f"{quantity.default:g}"
    elif quantity.required:
        default = "Required"
    else:
        default = "Optional"
    return f"`{key}`", f"{quantity.low:,.6g} to {quantity.high:,.6g}", default, quantity.meaning
