"""Reads the environment. A bad value stops the start, and the message names its variable."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from tenants.allowlist import Allowlist

MIN_SECRET_KEY_CHARS = 32
SQLITE_FILE = "codemode.sqlite3"
DEFAULT_SEARCH_MODEL = "Xenova/all-MiniLM-L6-v2"


def data_dir() -> Path:
    folder = Path(os.environ.get("CODEMODE_DATA_DIR") or "~/.codemode").expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"CODEMODE_DATA_DIR: cannot make {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise ImproperlyConfigured(f"CODEMODE_DATA_DIR: cannot write to {folder}")
    return folder


def secret_key(folder: Path) -> str:
    if given := os.environ.get("CODEMODE_SECRET_KEY"):
        if len(given) < MIN_SECRET_KEY_CHARS:
            raise ImproperlyConfigured(f"CODEMODE_SECRET_KEY must have at least {MIN_SECRET_KEY_CHARS} characters")
        return given
    file = folder / "secret_key"
    if not file.exists():
        # Linking a finished file lets exactly one of several starting processes choose the key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    return file.read_text().strip()


def public_url() -> str:
    url = os.environ.get("CODEMODE_PUBLIC_URL", "").rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_origin = parts.scheme in ("http", "https") and url.lower() == f"{parts.scheme}://{parts.netloc.lower()}"
        if not url or (is_origin and parts.hostname and parts.port != 0):
            return url.lower().removesuffix(":443" if parts.scheme == "https" else ":80")  # as clients write it
    raise ImproperlyConfigured(f"CODEMODE_PUBLIC_URL must look like https://codemode.example, with no path; got {url}")


def egress_allow() -> list[str]:
    entries = os.environ.get("CODEMODE_EGRESS_ALLOW", "").replace(",", " ").split()
    try:
        Allowlist(entries)
    except ValueError as error:
        raise ImproperlyConfigured(f"CODEMODE_EGRESS_ALLOW: {error}") from None
    return entries


def search_model() -> str | Path | None:
    """A name on the Hugging Face hub, a folder, or None for no model."""
    model = os.environ.get("CODEMODE_SEARCH_MODEL") or DEFAULT_SEARCH_MODEL
    if model.lower() == "off":
        return None
    if model.startswith(("/", ".", "~")) or Path(model).is_dir():
        return Path(model).expanduser().resolve()
    if not re.fullmatch(r"\w+([.-]\w+)*/\w+([.-]\w+)*", model, re.ASCII):
        raise ImproperlyConfigured(
            f"CODEMODE_SEARCH_MODEL must be a name such as {DEFAULT_SEARCH_MODEL}, a folder, or off; got {model}"
        )
    return model


def oidc_provider() -> dict[str, str]:
    """Empty if there is none."""
    names = {part: f"CODEMODE_OIDC_{part.upper()}" for part in ("issuer", "client_id", "client_secret")}
    given = {part: value for part, name in names.items() if (value := os.environ.get(name, "").strip())}
    if given and (missing := names.keys() - given.keys()):
        raise ImproperlyConfigured(f"{names[min(missing)]} is needed beside the other CODEMODE_OIDC_ variables")
    if given and not re.match(r"https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", given["issuer"]):
        raise ImproperlyConfigured(f"CODEMODE_OIDC_ISSUER must start with https://; got {given['issuer']}")
    return given


def one_of(name: str, choices: tuple[str, ...], default: str) -> str:
    text = os.environ.get(name) or default
    if text.lower() not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}; got {text}")
    return text.lower()


def metrics_token() -> str:
    token = os.environ.get("CODEMODE_METRICS_TOKEN", "").strip()
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise ImproperlyConfigured("CODEMODE_METRICS_TOKEN must have at least 16 ASCII characters, and no space")
    return token


def wants_traces() -> bool:
    def given(part: str) -> str:
        names = (f"OTEL_EXPORTER_OTLP_TRACES_{part}", f"OTEL_EXPORTER_OTLP_{part}")
        return next((name for name in names if os.environ.get(name)), "")

    is_off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if is_off or os.environ.get("OTEL_TRACES_EXPORTER") == "none" or not (endpoint := given("ENDPOINT")):
        return False
    if not os.environ[endpoint].startswith(("http://", "https://")):
        raise ImproperlyConfigured(f"{endpoint} must look like http://collector.example:4318")
    if protocol := given("PROTOCOL"):
        one_of(protocol, ("http/protobuf",), "")
    return True


def redis_url() -> str:
    """Empty if there is none."""
    url = os.environ.get("REDIS_URL", "")
    if url:
        from redis.asyncio.connection import parse_url  # slow to import

        try:
            parse_url(url)
        except ValueError:  # its message may quote the password
            raise ImproperlyConfigured("REDIS_URL must look like redis://host:6379/0, rediss:// or unix://") from None
    return url


def whole_number(name: str, default: int, least: int = 1) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or int(text) < least:
        raise ImproperlyConfigured(f"{name} must be a whole number, {least} or more; got {text}")
    return int(text)


def database(folder: Path) -> dict[str, Any]:
    if not (url := os.environ.get("DATABASE_URL")):
        return sqlite_database(folder / SQLITE_FILE)
    if not url.startswith(("sqlite://", "postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgresql:// or sqlite://")
    try:
        config: dict[str, Any] = environ.Env.db_url_config(url)
    except ValueError:
        config = {}
    if not config.get("NAME"):
        raise ImproperlyConfigured("DATABASE_URL must look like postgresql://user:password@host:5432/name")
    if url.startswith("sqlite://"):
        return sqlite_database(config["NAME"])
    # These notice a host that has gone, even while a statement may take any time. The URL's own parameters win.
    timeouts = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
    options = {"application_name": "codemode", **timeouts, **config.get("OPTIONS", {})}
    return config | {"ENGINE": "tenants.postgres", "OPTIONS": options}


def sqlite_database(file: Path) -> dict[str, Any]:
    options = {
        "init_command": "PRAGMA journal_mode=WAL",
        "transaction_mode": "IMMEDIATE",  # a transaction that took the write lock late could not wait for it
        "timeout": 10,
    }
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options}
