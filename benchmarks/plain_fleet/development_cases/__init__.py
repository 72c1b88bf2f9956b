"""The cases that were at hand while the method was built, in a file for each robot.

Each size was raised in coarse steps until the policy failed, before any method had seen the case's log.
"""

from plain_fleet.development_cases import arm, go2, t1

CASES = [*t1.CASES, *go2.CASES, *arm.CASES]
