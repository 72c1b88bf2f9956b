"""MuJoCo's functions on quaternions, in a form that returns the result. Every quaternion is wxyz."""

import math

import mujoco
import numpy as np

from simgate.arrays import Floats


def from_axis_angle(axis: Floats, angle_rad: float) -> Floats:
    """Return the quaternion that turns by an angle about a unit vector."""
    return np.array([math.cos(angle_rad / 2), *(math.sin(angle_rad / 2) * axis)])


def multiply(first: Floats, second: Floats) -> Floats:
    """Return the product of two quaternions."""
    product = np.zeros(4)
    mujoco.mju_mulQuat(product, first, second)
    return product


def rotation_matrix(quaternion: Floats) -> Floats:
    """Return a quaternion as a matrix, (3, 3), whose columns are the turned axes."""
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)
