"""Encryption at rest, under a key derived from the installation's secret key."""

import base64
from typing import Any

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


class DecryptionError(Exception):
    pass


def _cipher(secret_key: str | None = None) -> Fernet:
    key = salted_hmac("codemode.encryption", "at rest", secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(value: object) -> str:
    return _cipher().encrypt(msgspec.json.encode(value)).decode()


def decrypt(token: str, shape: Any = Any) -> Any:
    return msgspec.json.decode(_open(token), type=shape)


def reencrypt(token: str, old_secret_key: str) -> str:
    return _cipher().encrypt(_open(token, old_secret_key)).decode()


def is_readable(token: str, secret_key: str | None = None) -> bool:
    try:
        _open(token, secret_key)
    except DecryptionError:
        return False
    return True


def _open(token: str, secret_key: str | None = None) -> bytes:
    try:
        return _cipher(secret_key).decrypt(token)
    except InvalidToken:
        raise DecryptionError("its credentials were encrypted under another CODEMODE_SECRET_KEY") from None
