"""Turn sentences into vectors with a pretrained ONNX encoder, from the model hub or from a folder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.errors import InputError
from simgate.fleet.triage.cache import cached_answers
from simgate.fleet.triage.vocabulary import MeaningSettings
from simgate.system.hashing import hash_file_once, hash_value
from simgate.workspace.folder import WorkspaceFolder

Embeddings = NDArray[np.float32]
"""One row of unit length for each sentence, so that the product of two rows is their cosine similarity."""

_WEIGHTS = "onnx/model.onnx"
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 256


def model_home(workspace: WorkspaceFolder) -> WorkspaceFolder:
    """Return the workspace that has the model's folder and cache. A copy from git remembers the live one instead."""
    return workspace


class SentenceEncoder:
    """A model that is pooled by the mean of its tokens, as the sentence-transformers models are."""

    def __init__(self, settings: MeaningSettings, workspace: WorkspaceFolder) -> None:
        """Find the model's files, and check their hash. The model is loaded only when a sentence is new."""
        home = workspace.remembered(model_home)
        model = settings.model
        self.name = model
        self.cache = home.state / "meaning.sqlite"
        folder = home.root / Path(model).expanduser()
        if folder.is_dir() or model.startswith((".", "/", "~")) or model.count("/") != 1:
            self._weights = self._file_in(folder, _WEIGHTS, "model.onnx")
            self._tokenizer_file = self._file_in(folder, _TOKENIZER)
        else:
            self._weights = self._download(_WEIGHTS)
            self._tokenizer_file = self._download(_TOKENIZER)
        self.sha256 = hash_value([hash_file_once(self._weights), hash_file_once(self._tokenizer_file)])
        """The hash of the weights and the tokenizer."""
        if settings.sha256 not in (None, self.sha256):
            raise self._unusable(f"its hash is {self.sha256}, and `meaning.sha256` asks for another")

    def encode(self, sentences: Sequence[str]) -> Embeddings:
        """Return the embeddings of one or more sentences. Only those that are not in the cache are computed."""

        def embed(batch: Sequence[str]) -> list[bytes]:
            return [self._embed(sentence).tobytes() for sentence in batch]

        vectors = cached_answers(self.cache, "embedding", self.sha256, sentences, embed)
        return np.stack([np.frombuffer(vector, np.float32) for vector in vectors])

    def _embed(self, sentence: str) -> Embeddings:
        """Encode a sentence alone, so that its embedding never depends on the padding of a batch."""
        try:
            token_ids = np.array([self._tokenizer.encode(sentence).ids], dtype=np.int64)
            inputs = {
                "input_ids": token_ids,
                "attention_mask": np.ones_like(token_ids),
                "token_type_ids": np.zeros_like(token_ids),
            }
            feed = {port.name: inputs[port.name] for port in self._session.get_inputs()}
            output = self._session.run(None, feed)[0][0]
        except ImportError as error:
            raise self._missing_extra(error) from error
        except Exception as error:  # Neither library has a base class for its errors.
            raise self._unusable(f"it does not run as a sentence encoder ({error})") from error
        vector = np.atleast_2d(output).mean(axis=0)
        length = np.linalg.norm(vector)
        if not 0 < length < np.inf:
            raise self._unusable("its output is zero or not a number")
        return np.asarray(vector / length, dtype=np.float32)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(self._tokenizer_file))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=_MAX_TOKENS)
        return tokenizer.compile()

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self._weights, options, providers=["CPUExecutionProvider"])

    def _file_in(self, folder: Path, *names: str) -> Path:
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise self._unusable(f"there is no {' or '.join(names)} in {folder}")

    def _download(self, name: str) -> Path:
        """Return a file of the model. The hub is asked only if this machine does not have it yet."""
        try:
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
        except ImportError as error:
            raise self._missing_extra(error) from error
        try:
            cached = try_to_load_from_cache(self.name, name)
            return Path(cached if isinstance(cached, str) else hf_hub_download(self.name, name))
        except Exception as error:  # The client raises its HTTP library's errors as well as its own.
            cause = str(error).strip().partition("\n")[0]
            raise self._unusable(f"it is no folder, and the hub did not give its {name} ({cause})") from error

    def _missing_extra(self, error: ImportError) -> InputError:
        return self._unusable(f"it needs the package {error.name}, of the extra `simgate[meaning]`")

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"triage.yaml: the model '{self.name}' cannot be loaded: {cause}. "
            "simgate does not go on without it, since it could miss a severe incident. "
            "Correct `meaning.model`, or remove `meaning` to triage new reports by their words alone."
        )
