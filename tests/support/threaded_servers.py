"""Policy servers on a thread of the test, written from the protocols, so that a test can see and change their model."""

import io
import json
import threading
from contextlib import contextmanager, suppress

import msgpack
import msgpack_numpy
import numpy as np
import zmq
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

RELEASES = ["N1.5", "N1.6", "N1.7"]


@contextmanager
def zmq_server(answer):
    """Yield the address of a server that replies to each message with the bytes of `answer(message)`."""
    stopped = threading.Event()
    with zmq.Context() as context, context.socket(zmq.REP) as listener:
        port = listener.bind_to_random_port("tcp://127.0.0.1")

        def listen():
            while not stopped.is_set():
                if listener.poll(20):
                    listener.send(answer(listener.recv()))

        thread = threading.Thread(target=listen)
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{port}"
        finally:
            stopped.set()
            thread.join()


def _encode_npy(array):
    data = io.BytesIO()
    np.save(data, array)
    return {"__ndarray_class__": True, "as_npy": data.getvalue()}


def _decode_npy(mapping):
    return np.load(io.BytesIO(mapping["as_npy"])) if "__ndarray_class__" in mapping else mapping


def groot_server(release, modalities, model):
    """Serve `model(observation)` as a release of GR00T does. `modalities` has (keys, delta indices) by name.

    The model gets flat keys such as `video.front`, whatever the release, and gives a map with no prefixes.
    """
    encode = msgpack_numpy.encode if release == "N1.7" else _encode_npy
    decode = msgpack_numpy.decode if release == "N1.7" else _decode_npy

    def describe(name, keys, delta_indices):
        if release == "N1.5":
            keys = keys if name == "language" else [f"{name}.{key}" for key in keys]
        fields = {"delta_indices": delta_indices, "modality_keys": keys}
        mark = "__ModalityConfig__" if release == "N1.7" else "__ModalityConfig_class__"
        return {mark: True, "as_json": json.dumps(fields) if release == "N1.5" else fields}

    def act(data):
        if release == "N1.5":
            return {f"action.{key}": chunks for key, chunks in model(data).items()}
        nested = data["observation"]
        flat = {f"{name}.{key}": values for name in ("video", "state") for key, values in nested[name].items()}
        for key, texts in nested["language"].items():
            flat[key] = [text for [text] in texts]
        return [model(flat), {}]

    def answer(message):
        request = msgpack.unpackb(message, object_hook=decode)
        if request["endpoint"] == "get_modality_config":
            return msgpack.packb({name: describe(name, *modality) for name, modality in modalities.items()})
        try:
            return msgpack.packb(act(request["data"]), default=encode)
        except Exception as error:
            return msgpack.packb({"error": repr(error)})

    return zmq_server(answer)


@contextmanager
def openpi_server(model):
    """Yield the address of a server that answers each request with the chunk `model(request)`."""

    def decode(mapping):
        if b"__ndarray__" not in mapping:
            return mapping
        return np.frombuffer(mapping[b"data"], mapping[b"dtype"]).reshape(mapping[b"shape"])

    def talk(connection):
        with suppress(ConnectionClosed):
            connection.send(msgpack.packb({}))
            for frame in connection:
                try:
                    chunk = model(msgpack.unpackb(frame, object_hook=decode))
                except ValueError as error:
                    connection.send(f"Traceback\n{error}")
                    return
                connection.send(msgpack.packb({"actions": np.asarray(chunk).tolist()}))

    with serve(talk, "127.0.0.1", 0, max_size=None) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()
            thread.join()
