"""Warp's kernels for `step_meters`. They can run inside the step that Newton records on a GPU, which torch cannot."""

# Warp reads these annotations to compile a kernel, and they are not types.
# mypy: ignore-errors

import warp as wp


@wp.kernel(enable_backward=False)
def add_joint_loads(
    dofs: wp.array[int],
    newton_dofs: wp.array2d[int],
    servo_efforts: wp.array2d[float],
    applied_efforts: wp.array2d[float],
    speeds: wp.array[float],
    step_s: float,
    work_j: wp.array2d[float],
    peak_efforts: wp.array2d[float],
) -> None:
    """Add one step to each joint's work and its peak effort."""
    slot, joint = wp.tid()
    dof = dofs[joint]
    effort = wp.abs(servo_efforts[slot, dof] + applied_efforts[slot, dof])
    work_j[slot, joint] += effort * wp.abs(speeds[newton_dofs[slot, dof]]) * step_s
    peak_efforts[slot, joint] = wp.max(peak_efforts[slot, joint], effort)


@wp.kernel(enable_backward=False)
def sum_contact_forces(
    contact_count: wp.array[int],
    contact_geoms: wp.array[wp.vec2i],
    contact_slots: wp.array[int],
    contact_forces: wp.array[wp.spatial_vector],
    columns: wp.array3d[int],
    forces_n: wp.array2d[float],
) -> None:
    """Add each contact's normal force to the column that each table has for its two geoms, unless that is negative."""
    contact = wp.tid()
    geoms = contact_geoms[contact]
    if contact >= contact_count[0] or wp.min(geoms) < 0:
        return
    for table in range(columns.shape[0]):
        column = columns[table, geoms[0], geoms[1]]
        if column >= 0:
            wp.atomic_add(forces_n, contact_slots[contact], column, wp.abs(contact_forces[contact][0]))


@wp.kernel(enable_backward=False)
def keep_peaks(values: wp.array2d[float], peaks: wp.array2d[float]) -> None:
    """Raise each peak to the latest value."""
    slot, column = wp.tid()
    peaks[slot, column] = wp.max(peaks[slot, column], values[slot, column])


@wp.func
def _velocity_at(point: wp.vec3, twist: wp.spatial_vector, tree_centre: wp.vec3) -> wp.vec3:
    """Move a body's velocity to a point. MuJoCo gives it at the centre of mass of the body's whole tree."""
    return wp.spatial_bottom(twist) + wp.cross(wp.spatial_top(twist), point - tree_centre)


@wp.kernel(enable_backward=False)
def sum_sliding_speeds(
    contact_count: wp.array[int],
    contact_geoms: wp.array[wp.vec2i],
    contact_slots: wp.array[int],
    contact_constraints: wp.array2d[int],
    contact_points: wp.array[wp.vec3],
    contact_frames: wp.array[wp.mat33],
    geom_bodies: wp.array[int],
    body_roots: wp.array[int],
    twists: wp.array2d[wp.spatial_vector],
    tree_centres: wp.array2d[wp.vec3],
    geom_feet: wp.array[int],
    speeds_m_s: wp.array2d[float],
    counts: wp.array2d[float],
) -> None:
    """Add up, for each foot, how fast its pressing contacts slide and how many those are."""
    contact = wp.tid()
    geoms = contact_geoms[contact]
    if contact >= contact_count[0] or wp.min(geoms) < 0 or contact_constraints[contact, 0] < 0:
        return
    slot = contact_slots[contact]
    point = contact_points[contact]
    first = geom_bodies[geoms[0]]
    second = geom_bodies[geoms[1]]
    relative = _velocity_at(point, twists[slot, second], tree_centres[slot, body_roots[second]])
    relative -= _velocity_at(point, twists[slot, first], tree_centres[slot, body_roots[first]])
    normal = contact_frames[contact][0]
    speed_m_s = wp.length(relative - wp.dot(relative, normal) * normal)
    for side in range(2):
        foot = geom_feet[geoms[side]]
        if foot >= 0:
            wp.atomic_add(speeds_m_s, slot, foot, speed_m_s)
            wp.atomic_add(counts, slot, foot, 1.0)
