"""Runs a sentence embedding model with ONNX Runtime."""

import hashlib
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

MAX_TOKENS = 128


class Encoder:
    """Threads may share one. Each text takes one core, and leaves the GIL free."""

    def __init__(self, network: Path, tokenizer: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its makers otherwise, from the import on
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # so that it has no threads of its own to spin
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._identity = b"".join(_digest(file) for file in (network, tokenizer))
        self.dimensions = len(self.embed("A model that cannot embed fails here."))

    def embed(self, text: str, max_tokens: int = MAX_TOKENS) -> NDArray[np.float32]:
        """A unit vector. Texts are not batched: on a CPU it is no faster, and quantising would mix their scales."""
        ids = np.array([self._tokenizer.encode(text, padding=None, truncation=Truncation(max_tokens)).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        vector: NDArray[np.float32] = np.atleast_2d(output).mean(axis=0, dtype=np.float32)
        return vector / (np.linalg.norm(vector) or np.float32(1))

    def key(self, text: str) -> str:
        """The same for as long as the text's vector is."""
        return hashlib.sha256(self._identity + text.encode()).hexdigest()

    def pieces(self, text: str) -> int:
        """How many tokens it takes: one for a common word, and many for gibberish."""
        return len(self._tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None).ids)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
