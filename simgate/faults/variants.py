"""Variants of a simulation that should not matter to a policy. Probes use them to tell a skill from an exploit."""

PLAIN = "plain"
"""Changes nothing, and measures how deeply bodies overlap and how fast they move."""
TIMESTEP = "timestep"
SOLVER = "solver"
NOISE = "noise"
OTHER_ENGINE = "engine"
IDLE = "idle"
"""Not a probe: the policy is not asked, and the robot gets the action that does nothing."""

CHANGES = {
    TIMESTEP: "half the time step",
    SOLVER: "other solver settings",
    NOISE: "a trace of noise on its observations",
}
"""What each variant changes, in the words of a message."""

VARIANT = "variant"
"""In a `Structure`, this is paired with TIMESTEP or SOLVER."""

# The factors by which SOLVER multiplies the solver's settings.
CONTACT_TIME_FACTOR = 1.2
IMPRATIO_FACTOR = 2.0
TOLERANCE_FACTOR = 0.01

NOISE_STD = 1e-4
"""The standard deviation of NOISE: in the observation's unit, or as a share of a value whose size is above 1."""
