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


def model_warning() -> str:
    """For the operator, when a model is wanted and is not in use."""
    problem = model_status().problem
    return f"Search goes by keywords alone. {problem}" if problem and settings.CODEMODE_SEARCH_MODEL else ""


def loaded_model() -> "Encoder | None":
    return _encoders.get(settings.CODEMODE_SEARCH_MODEL or "")


def download_model(seconds: float) -> None:
    """The only use of the network. It does nothing when the model is on this machine."""
    if isinstance(model := settings.CODEMODE_SEARCH_MODEL, str):
        model_files.download(model, seconds)


def load_model() -> "Encoder | None":
    """The model, if it is on this machine."""
    model = settings.CODEMODE_SEARCH_MODEL
    with _lock:
        if model and model not in _encoders:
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
