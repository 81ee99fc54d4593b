"""Finds a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import hashlib
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from huggingface_hub import HfApi

NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
ANSWER_WITHIN_S = 2
RETRY_AFTER_S = 3600


def find(model: str | Path) -> tuple[Path, Path] | None:
    """The network and its tokenizer, if they are on this machine. A string is a name on the hub."""
    tokenizer = _local(model, TOKENIZER)
    network = next(filter(None, (_local(model, file) for file in NETWORKS)), None)
    return (network, tokenizer) if network and tokenizer else None


def why_missing(model: str | Path) -> str:
    if isinstance(model, Path):
        return f"The folder {model} needs a {TOKENIZER} and one of {', '.join(NETWORKS)}."
    if (failure := _failure_file(model)).exists():
        return f"The model {model} could not be downloaded: {failure.read_text()}."
    return f"The model {model} has not been downloaded yet."


def download(name: str, seconds: float) -> None:
    """Unless it is cached, or failed of late. A failure is kept in a file, so that no other command waits for it."""
    failure = _failure_file(name)
    if find(name) or (failure.exists() and time.time() - failure.stat().st_mtime < RETRY_AFTER_S):
        return
    from huggingface_hub import HfApi  # here, so that a slow import is not taken for a slow hub

    answered = threading.Event()

    def fetch() -> None:
        try:
            _fetch(HfApi(), name, answered)
            failure.unlink(missing_ok=True)
        except Exception as error:  # of the hub's client, its HTTP library or the disk
            failure.write_text(first_line(error))
        answered.set()

    # In a thread that can be left behind: neither name resolution nor the client's retries take a deadline.
    thread = threading.Thread(target=fetch, name="model-download", daemon=True)
    thread.start()
    if answered.wait(ANSWER_WITHIN_S):
        thread.join(seconds)
    if thread.is_alive():
        failure.write_text("the hub was too slow" if answered.is_set() else "the hub did not answer")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


def _fetch(hub: "HfApi", name: str, answered: threading.Event) -> None:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    for network in NETWORKS:
        exists = hub.file_exists(name, network)
        answered.set()
        if exists:
            hub.hf_hub_download(name, TOKENIZER)
            hub.hf_hub_download(name, network)
            return
    raise FileNotFoundError("the hub has no ONNX model of this name")


def _local(model: str | Path, file: str) -> Path | None:
    if isinstance(model, Path):
        return model / file if (model / file).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(model, file)
    return Path(cached) if isinstance(cached, str) else None


def _failure_file(name: str) -> Path:
    return Path(settings.CODEMODE_DATA_DIR, f"model-{hashlib.sha256(name.encode()).hexdigest()[:8]}.failed")
