"""Keep faults on top of a scene's physical values, which the task's own code may write at any time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from simgate.arrays import Floats


def tabulate(
    drawn: Sequence[Mapping[str, Any]],
    columns: Mapping[str, Sequence[int]],
    row_shape: tuple[int, ...],
    combine: np.ufunc,
) -> Floats:
    """Turn one field of many setups into an array of (setups, *row_shape). Targets not in `columns` are left out.

    A target's value goes into each of its columns, and `combine` joins the values of targets that share a column.
    A cell that gets no value has the identity of `combine`, or NaN if that has none.
    """
    values_by_target: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, values in enumerate(drawn):
        for target, value in values.items():
            if target in columns:
                values_by_target[target][row] = value

    table = np.full((len(drawn), *row_shape), np.nan if combine.identity is None else float(combine.identity))
    for target, values_by_row in values_by_target.items():
        cells = np.ix_(list(values_by_row), columns[target])
        table[cells] = combine(table[cells], np.array(list(values_by_row.values()))[:, None])
    return table


class FaultedValues:
    """One quantity of a scene, such as the masses of an asset's bodies, as a tensor of (envs, ...).

    The scene gets `min(base * scale + offset, ceiling)`. The base is whatever the task last wrote, which shows as a
    difference from what was last written here. So faults never build on each other, and an event cannot undo one.
    """

    def __init__(self, read: Callable[[], torch.Tensor], write: Callable[[torch.Tensor, torch.Tensor], None]) -> None:
        """Take the functions that read all environments' values, and that write some rows, given with their ids."""
        self._read = read
        self._write = write
        self._base = read().clone()
        self._written = self._base.clone()
        self._scales = torch.ones_like(self._base)
        self._offsets = torch.zeros_like(self._base)
        self._ceilings = torch.full_like(self._base, torch.inf)
        self.has_faults = False

    def base(self) -> torch.Tensor:
        """Return the values that the scene would now have with no fault."""
        current = self._read()
        self._base = torch.where(current != self._written, current, self._base)
        self._written = current.clone()
        return self._base

    def set(
        self,
        slots: torch.Tensor,
        scales: torch.Tensor | float = 1.0,
        offsets: torch.Tensor | float = 0.0,
        ceilings: torch.Tensor | float = torch.inf,
    ) -> None:
        """Replace the faults of these slots. Each argument has a row for each slot, or is one number."""
        had_faults = self.has_faults
        self._scales[slots] = scales
        self._offsets[slots] = offsets
        self._ceilings[slots] = ceilings
        self.has_faults = bool(((self._scales != 1) | (self._offsets != 0) | self._ceilings.isfinite()).any())
        if had_faults or self.has_faults:
            self._write_differences()

    def keep_on_top(self) -> None:
        """Put the faults back wherever the task has written over them."""
        if self.has_faults and not torch.equal(self._read(), self._written):
            self._write_differences()

    def _write_differences(self) -> None:
        wanted = torch.minimum(self.base() * self._scales + self._offsets, self._ceilings)
        env_ids = (wanted != self._written).flatten(start_dim=1).any(dim=1).nonzero()[:, 0]
        if len(env_ids):
            self._write(wanted[env_ids], env_ids.int())
            self._written = self._read().clone()
