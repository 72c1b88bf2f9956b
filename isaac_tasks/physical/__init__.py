"""Write physical faults into an Isaac Lab scene.

`writer` serves every task, with a module for each sort of value: `bodies`, `joints`, `commands`, `surfaces` and
`starts`. For a registered task, `targets` finds what a fault can act on, and `waves` gives each episode its faults.
"""
