"""A task's parameters, such as a commanded speed.

Inside simgate a parameter travels as a fault whose target is its name. So it is drawn, stored, swept, replayed and
compared by the same code.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from simgate.faults.base import Draw, Fault, Harsher, Quantity
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version

PARAMETER = "parameter"
VALUE = "value"


@dataclass(frozen=True)
class Parameter:
    """A number of a task that a scenario can vary, such as a commanded speed."""

    default: float
    """Its value in a scenario that leaves it out."""
    low: float
    """The lowest value that a scenario may give."""
    high: float
    """The highest value that a scenario may give."""
    unit: str = ""
    """Its unit, for display only."""
    harder: Harsher = "either"
    """Which values make the task harder: `higher`, `lower`, `farther` from zero, or `either` if that is unknown."""

    @property
    def quantity(self) -> Quantity:
        """The parameter as a fault's quantity, so that it can be drawn and swept like one."""
        return Quantity(self.unit, self.low, self.high, harsher=self.harder, default=self.default)


@register_fault
class ParameterValue(Fault):
    """One of the task's parameters has a value other than its default."""

    name = PARAMETER
    version = Version(1)
    category = "content"
    sets_start = True
    quantities: ClassVar = {VALUE: Quantity("The parameter's value", -math.inf, math.inf, harsher="either")}


def parameter_values_of(draw: Draw, parameters: Mapping[str, Parameter]) -> dict[str, float]:
    """Return the value of each of a task's parameters in one episode."""
    drawn = {fault.target: fault.values[VALUE] for fault in draw.faults if fault.name == PARAMETER}
    return {name: drawn.get(name, parameter.default) for name, parameter in parameters.items()}
