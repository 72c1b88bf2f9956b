"""Policy servers in processes of their own, written from the protocols and with none of simgate's code.

Usage: python tests/support/policy_servers.py KIND PORT

KIND is openpi, groot or groot-npy. The first value of the state says how a request is to go. An action is that value,
and then its place in the chunk.
"""

import io
import os
import pickle
import socket
import subprocess
import sys
import time

import msgpack
import msgpack_numpy
import numpy as np

SLOW, NONSENSE, RAISES, PICKLES, MISSHAPEN, DIES, PORT, HUGE = range(101, 109)
CHUNK = 4


class Server:
    """A context in which a server runs on a free port. `command` takes that port as its last argument."""

    def __init__(self, kind, command=None, **environment):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.kind = kind
        scheme = "ws" if kind == "openpi" else "tcp"
        self.address = f"{scheme}://127.0.0.1:{self.port}"
        self._command = command or [sys.executable, __file__, kind]
        self._environment = os.environ | environment

    def __enter__(self):
        self.process = subprocess.Popen(
            [*self._command, str(self.port)], env=self._environment, stderr=subprocess.DEVNULL
        )
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return self
            time.sleep(0.02)
        raise RuntimeError("the server did not start")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Trap:
    """An object that makes the folder named by TRAP if a client unpickles it."""

    def __reduce__(self):
        return os.mkdir, (os.environ.get("TRAP", ""),)


def chunk_for(value, port):
    """Return the chunk of actions for a state's first value, or misbehave as that value asks."""
    if value == SLOW:
        time.sleep(1.0)
    if value == DIES:
        os._exit(1)
    if value == RAISES:
        raise ValueError(f"out of memory, and the token was {os.environ.get('TOKEN')}")
    chunk = np.array([[port if value == PORT else value, step] for step in range(CHUNK)], np.float32)
    return chunk[:, :1] if value == MISSHAPEN else chunk


def openpi(port):
    """Serve openpi's websocket protocol for ever."""
    from websockets.sync.server import serve

    def talk(connection):
        token = os.environ.get("TOKEN")
        if token and connection.request.headers.get("Authorization") != f"Api-Key {token}":
            return connection.send("Unauthorized")
        connection.send(msgpack.packb({}))
        for frame in connection:
            state = msgpack.unpackb(frame)["state"]
            value = np.frombuffer(state[b"data"], state[b"dtype"])[0]
            try:
                chunk = chunk_for(value, port)
            except ValueError as error:
                return connection.send(f"Traceback\n{error}")
            array = {b"__ndarray__": True, b"data": chunk.tobytes(), b"dtype": chunk.dtype.str, b"shape": chunk.shape}
            if value == PICKLES:
                array |= {b"dtype": "|O", b"data": pickle.dumps(Trap())}
            if value == HUGE:
                array[b"shape"] = [2**40, 2]
            connection.send(b"\xc1<html>" if value == NONSENSE else msgpack.packb({"actions": array}))

    with serve(talk, "127.0.0.1", port, max_size=None) as server:
        server.serve_forever()


def groot(port, old):
    """Serve GR00T's ZeroMQ protocol for ever. With `old`, arrays travel as .npy files."""
    import zmq

    def encode(array):
        data = io.BytesIO()
        np.save(data, array)
        return {"__ndarray_class__": True, "as_npy": data.getvalue()}

    def decode(mapping):
        return np.load(io.BytesIO(mapping["as_npy"])) if "__ndarray_class__" in mapping else mapping

    def answer(request):
        if request.get("api_token") != os.environ.get("TOKEN"):
            return {"error": "Unauthorized: Invalid API token"}
        if request["endpoint"] == "get_modality_config":
            return {"video": {"__ModalityConfig_class__" if old else "__ModalityConfig__": True, "as_json": {}}}
        observation = request["data"]["observation"]
        state = observation["state"]["arm"]
        video = observation["video"]["front"]
        assert (state.dtype, state.ndim, video.dtype, video.shape[1:]) == ("float32", 3, "uint8", (1, 4, 6, 3))
        assert observation["language"] == {"task": [["go"]] * len(state)}
        chunks = np.stack([chunk_for(value, port) for value in state[:, 0, 0]])
        if state[0, 0, 0] == HUGE:
            return [{"arm": {b"nd": True, b"type": "<f4", b"kind": b"", b"shape": [2**40], b"data": b""}}, {}]
        return [
            {"arm": np.array([Trap()]) if state[0, 0, 0] == PICKLES else chunks[..., :1], "hand": chunks[..., 1:]},
            {},
        ]

    listener = zmq.Context().socket(zmq.REP)
    listener.bind(f"tcp://127.0.0.1:{port}")
    while True:
        request = msgpack.unpackb(listener.recv(), object_hook=decode if old else msgpack_numpy.decode)
        try:
            reply = answer(request)
        except Exception as error:
            reply = {"error": str(error)}
        garbled = isinstance(reply, list) and np.array_equal(np.ravel(reply[0]["arm"])[:1], [NONSENSE])
        listener.send(
            b"\xc1<html>" if garbled else msgpack.packb(reply, default=encode if old else msgpack_numpy.encode)
        )


if __name__ == "__main__":
    print(f"Starting with the token {os.environ.get('TOKEN')}", flush=True)
    if sys.argv[1] == "openpi":
        openpi(int(sys.argv[2]))
    else:
        groot(int(sys.argv[2]), old=sys.argv[1] == "groot-npy")
