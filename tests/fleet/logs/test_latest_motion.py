"""Ingest keeps each robot's latest motion, and a clip of its policy that is no older."""

from datetime import UTC, datetime

import numpy as np

from simgate.fleet.logs.excerpts import MotionExcerpt
from simgate.fleet.logs.latest_motion import LatestMotion, excerpts_from_table, policy_excerpts_from_table
from simgate.fleet.logs.motion import Motion
from simgate.fleet.logs.policy_excerpts import PolicyExcerpt
from simgate.fleet.logs.recording import Channel


def test_a_clip_leaves_the_joints_motion_alone_and_goes_once_a_later_log_comes(tmp_path):
    def ingest(day, motion=False, clip=False):
        """Store one day's log, and return the logs of the motion and of the clip that are kept."""
        labels = {"robot": "r1", "time": datetime(2026, 5, day, tzinfo=UTC), "sources": (f"day-{day}",)}
        ramp = np.arange(30.0)
        latest = LatestMotion(tmp_path / "motion.parquet")
        if motion:
            joint = Motion(Channel("position", "knee"), 1.0, ramp, ramp, ramp, np.zeros(30, int))
            latest.add([MotionExcerpt({"knee": joint}, **labels)])
        if clip:
            latest.add_policy_excerpts([PolicyExcerpt(b"clip", **labels)])
        latest.save()
        kept = (excerpts_from_table(latest.table()), policy_excerpts_from_table(latest.table()))
        return [[excerpt.sources[0] for excerpt in excerpts] for excerpts in kept]

    assert ingest(2, motion=True, clip=True) == [["day-2"], ["day-2"]]
    assert ingest(1, motion=True, clip=True) == [["day-2"], ["day-2"]]
    assert ingest(4, clip=True) == [["day-2"], ["day-4"]]
    assert ingest(3, motion=True) == [["day-3"], ["day-4"]]
    assert ingest(5, motion=True) == [["day-5"], []]
