"""Random numbers that are a hash of a key, so that a device can draw for many episodes at once, each by its own key."""

from numpy.typing import DTypeLike

from simgate.system.devices import Array, device_of

# The constants of the SplitMix64 generator, as the signed integers that torch has.
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_MIX_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
_FRACTION_BITS = 23
"""With the half step that keeps it off 0 and 1, a fraction of this many bits is exact in single precision."""


def keyed_fractions(keys: Array, count: int, dtype: DTypeLike) -> Array:
    """Return `count` values between 0 and 1, both excluded, for each 64-bit key. `mix` related keys first."""
    device = device_of(keys)
    bits = mix(keys[:, None] + (device.arange(count) + 1) * _GOLDEN_GAMMA)
    steps = device.cast(_shift_right(bits, 64 - _FRACTION_BITS), dtype)
    return (steps + 0.5) / 2**_FRACTION_BITS


def mix(values: Array) -> Array:
    """Scramble 64-bit integers with SplitMix64's output function. It gives the same bits on every device."""
    values = (values ^ _shift_right(values, 30)) * _MIX_MULTIPLIERS[0]
    values = (values ^ _shift_right(values, 27)) * _MIX_MULTIPLIERS[1]
    return values ^ _shift_right(values, 31)


def _shift_right(values: Array, bits: int) -> Array:
    """Shift as if the integers had no sign."""
    return (values >> bits) & (2 ** (64 - bits) - 1)
