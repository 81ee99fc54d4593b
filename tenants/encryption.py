"""Encryption at rest, under a key derived from the installation's secret key."""

import base64
from typing import Any

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


class DecryptionError(Exception):
    pass


def _cipher() -> Fernet:
    key = salted_hmac("codemode.encryption", "at rest", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(value: object) -> str:
    return _cipher().encrypt(msgspec.json.encode(value)).decode()


def decrypt(token: str, shape: Any = Any) -> Any:
    try:
        return msgspec.json.decode(_cipher().decrypt(token), type=shape)
    except InvalidToken:
        raise DecryptionError("its credentials were encrypted under another CODEMODE_SECRET_KEY") from None
