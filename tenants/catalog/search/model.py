"""The process's embedding model, which CODEMODE_SEARCH_MODEL names. Importing this is quick."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

from tenants.catalog.search import model_files

if TYPE_CHECKING:
    from tenants.catalog.search.encoder import Encoder


@dataclass(frozen=True)
class ModelStatus:
    name: str
    problem: str  # why search goes by keywords alone, as a sentence

    @property
    def in_use(self) -> bool:
        return not self.problem


_lock = threading.Lock()
_encoders: dict[str | Path, "Encoder"] = {}
_problems: dict[str | Path, str] = {}


def model_status() -> ModelStatus:
    """Never loads the model or waits for it."""
    model = settings.CODEMODE_SEARCH_MODEL
    if model is None:
        return ModelStatus("off", "CODEMODE_SEARCH_MODEL is off.")
    return ModelStatus(str(model), "" if model in _encoders else _problems.get(model, "The model is still loading."))


def loaded_model() -> "Encoder | None":
    return _encoders.get(settings.CODEMODE_SEARCH_MODEL)


def load_model(*, download_s: float = 0) -> "Encoder | None":
    """The model, if it can be had. The network is used only with `download_s`, for no longer than that."""
    model = settings.CODEMODE_SEARCH_MODEL
    if model is None or model in _encoders:
        return loaded_model()
    if download_s and isinstance(model, str):
        model_files.download(model, download_s)  # outside the lock, which a search may want
    with _lock:
        if model not in _encoders:
            _load(model)
    return loaded_model()


def _load(model: str | Path) -> None:
    files = model_files.find(model)
    if files is None:
        _problems[model] = model_files.why_missing(model)
        return
    try:
        from tenants.catalog.search.encoder import Encoder

        _encoders[model] = Encoder(*files)
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        _problems[model] = f"The model {model} cannot be loaded: {model_files.first_line(error)}."
