"""Find the joints that do not move as a lone servo would, such as the legs of a robot that walks.

A load moves such a joint too. The servo's fit then explains that by a gain, a lag or a backlash that is not there.
"""

from collections.abc import Sequence

from simgate.identification.records import JointFit

_ALWAYS_TOO_MUCH = 0.15
"""A fit that leaves more than this share of the motion's variance, beyond the noise, says nothing of a servo."""
_TOO_MUCH_IF_SUSPECT = 0.01
_PLAUSIBLE_GAINS = (0.7, 1.3)
_LOADED_ROBOT_SHARE = 0.25


def loaded_joints(joints: Sequence[JointFit], unexplained: dict[str, float]) -> set[str]:
    """Return the names of the joints whose fits must not be believed.

    `unexplained` has, for each fitted joint, the share of its motion that neither the fit nor the noise explains. A
    little of that is usual on a real arm. It is too much where the gain is implausible too, or where much of the robot
    is plainly loaded, since its joints then move each other.
    """
    loaded = {name for name, share in unexplained.items() if share > _ALWAYS_TOO_MUCH}
    suspects = {name for name, share in unexplained.items() if share > _TOO_MUCH_IF_SUSPECT}
    loaded |= {joint.name for joint in joints if joint.name in suspects and _is_implausible(joint)}
    is_loaded_robot = len(loaded) >= _LOADED_ROBOT_SHARE * len(unexplained)
    return suspects if is_loaded_robot else loaded


def _is_implausible(joint: JointFit) -> bool:
    """Return whether a fit has a gain that no servo has, or claims a backlash with no gain to go by."""
    if joint.gain.value is None:
        return joint.backlash.low > 0
    low, high = _PLAUSIBLE_GAINS
    return not low < abs(joint.gain.value) < high
