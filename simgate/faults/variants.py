"""Changes to a simulation that should not matter, by which a probe tells a skill from an exploit."""

PLAIN, TIMESTEP, SOLVER, NOISE, OTHER_ENGINE = "plain", "timestep", "solver", "noise", "engine"
"""PLAIN changes nothing, and measures how deep things sink and how fast they move."""
IDLE = "idle"
"""No probe: the policy is not asked, and the robot gets the action that does nothing."""
CHANGES = {
    TIMESTEP: "half the time step",
    SOLVER: "other solver settings",
    NOISE: "a trace of noise on its observations",
}
VARIANT = "variant"
"""In a structure, before TIMESTEP or SOLVER."""

CONTACT_TIME, IMPRATIO, TOLERANCE = 1.2, 2.0, 0.01
"""What SOLVER multiplies each setting by."""
TRACE = 1e-4
"""The noise's standard deviation: in the observation's unit, or as a share of a value above 1."""
