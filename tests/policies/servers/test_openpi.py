"""Our client works with the openpi package's own codec, which the test fetches."""

import os
import subprocess
import sys

import pytest

from tests.support.policy_servers import Server
from tests.support.served_policies import asked, policy_at

pytestmark = pytest.mark.manual


PEER = """
import sys, numpy as np
from openpi_client import msgpack_numpy
from websockets.sync.server import serve

def talk(socket):
    socket.send(msgpack_numpy.packb({"holds": np.float32(1)}))
    for frame in socket:
        seen = msgpack_numpy.unpackb(frame)
        assert (seen["rgb"].dtype, seen["rgb"].shape) == ("uint8", (4, 6, 3))
        assert (seen["state"].dtype, seen["prompt"]) == ("float32", "go")
        first = [seen["state"][0], seen["rgb"][1, 2, 0]]
        socket.send(msgpack_numpy.packb({"actions": np.asfortranarray([first, [7, 8]], ">f4"), "took": np.int64(3)}))

with serve(talk, "127.0.0.1", int(sys.argv[1])) as server:
    server.serve_forever()
"""


def test_our_client_and_the_openpi_packages_codec_understand_each_other(tmp_path):
    uv, python = os.environ.get("UV", "uv"), tmp_path / "peer" / "bin" / "python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "peer"], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, "openpi-client==0.1.2"], check=True, cwd=tmp_path
    )
    with Server("openpi", command=[python, "-c", PEER]) as peer:
        policy = policy_at(peer)
        assert [asked(policy, 0.25), asked(policy, 0.5)] == [[0.25, 24], [7, 8]]
