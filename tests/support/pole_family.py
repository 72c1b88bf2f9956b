"""A workspace in which one file binds several variants of CartPole."""

from tests.support.workspaces import write_files

SHARED_KEYS = """\
kind: gymnasium
id: CartPole-v1
time_limit_s: 1
observations: {cart: 1, cart_speed: 1, angle: 1, angle_speed: 1}
success: alive
violation: terminated
"""

BALANCE = """
def act(observations):
    lean = 0.1 * observations["cart"] + 0.5 * observations["cart_speed"]
    lean = lean + 8 * observations["angle"] + 2 * observations["angle_speed"]
    return int(lean[0] > 0)
"""


def pole_binding(*members, shared=""):
    """Return the text of a binding of many. Each member is one line, such as `short: {time_limit_s: 0.5}`."""
    return SHARED_KEYS + shared + "tasks:\n" + "".join(f"  {member}\n" for member in members)


def write_poles(root, *members, shared=""):
    """Write the binding `poles`, and beside the workspace's folders a policy that does all its tasks."""
    write_files(root, {"tasks/poles.yaml": pole_binding(*members, shared=shared), "balance.py": BALANCE})
