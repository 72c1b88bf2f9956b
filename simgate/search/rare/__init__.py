"""Estimate the probability of a rare failure over a scenario's distribution. docs/risk.md has the method.

- `space`: a scenario's drawn values as a point of a standard normal space.
- `sampling`: which points to run, round by round, and when to fall back to plain sampling. It knows no simulator.
- `reduction`: the mildest point that still fails, from a failure that the guide gave no warning of.
- `episodes`: runs points as episodes, and measures how near each came to failing.
- `estimation`: joins those into a `RiskEstimate`, which `simgate.gate.risks` defines and stores.
"""
