"""Finds the secrets in a source's address: in its query by their names, and in its path by their looks."""

import re
from collections.abc import Callable
from enum import Enum, auto
from urllib.parse import unquote, unquote_plus

from tenants.redaction import is_secret_name
from tenants.sources.credentials import variables_in

_URL = re.compile(r"(?P<site>(?:https?://|\$\{)[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)", re.IGNORECASE | re.DOTALL)
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&#]+)")
_SECRET_PARAMETERS = ("key", "auth", "sig", "signature")  # in a URL, though not as the fields of a payload

_BEFORE_A_SECRET = re.compile(r"s|(?:api|access)?[-_]?(?:key|token|secret)", re.IGNORECASE)
# Results repeat such ids, and would be spoilt by their redaction.
_BEFORE_AN_ID = re.compile(
    r"(?:account|app|database|org|organization|project|site|subscription|team|tenant|workspace|zone)s", re.IGNORECASE
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LONG_RUN = re.compile(r"(?=[a-z]*\d)[a-z\d]{16}|[a-z]{24}", re.IGNORECASE)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_COMMIT = re.compile(r"(?:raw\.githubusercontent\.com/[^/]+/[^/]+|/raw|/commit)/([0-9a-f]{40})(?=/)")
_WORD = re.compile(r"[A-Z]?[a-z]{4,}")
_UNSAYABLE = re.compile(r"[^aeiouy]{5}|[aeiou]{4}|q[^u]|[jxz][^aeiouycpt]|^[a-f]+$", re.IGNORECASE)


class PathSecrets(Enum):
    """Which segments of a path count as secrets."""

    NONE = auto()
    LABELLED = auto()  # by the segment before, as in /key/…
    RANDOM = auto()  # those, and any that looks random


def replace_secrets(url: str, replacement: Callable[[str, str], str], in_path: PathSecrets) -> str:
    """`replacement` is given a name and a secret. Text that is no address is returned as it is."""
    if not (parts := _URL.fullmatch(url)):
        return url
    segments, commits = parts["path"].split("/"), _COMMIT.findall(url)
    path = "/".join(
        replacement("secret", segment)
        if segment not in commits and _is_secret_segment(unquote(segment), previous, in_path)
        else segment
        for previous, segment in zip(["", *segments], segments, strict=False)
    )

    def in_query(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        return f"{name}={replacement(name, value)}" if _is_secret_parameter(name, value) else parameter[0]

    return parts["site"] + path + _QUERY_PARAMETER.sub(in_query, parts["query"])


def secrets_in(url: str, in_path: PathSecrets) -> list[str]:
    """As they are written, and as a server that repeats them may spell them."""
    found: list[str] = []

    def note(name: str, secret: str) -> str:
        found.extend((secret, unquote(secret)))
        return secret

    replace_secrets(url, note, in_path)
    return list(dict.fromkeys(found))


def added_to(stored: str, url: str) -> str:
    """`url` without the segments and parameters that `stored` has too."""
    old, new = _URL.fullmatch(stored), _URL.fullmatch(url)
    if not (old and new):
        return url
    segments, parameters = old["path"].split("/"), _QUERY_PARAMETER.findall(old["query"])
    path = "/".join(segment for segment in new["path"].split("/") if segment not in segments)
    query = _QUERY_PARAMETER.sub(lambda found: "" if found.groups() in parameters else found[0], new["query"])
    return f"{new['site']}/{path}{query}"


def has_variables_past_host(url: str) -> bool:
    parts = _URL.fullmatch(url)
    return bool(parts and variables_in(parts["path"] + parts["query"]))


def _is_secret_parameter(name: str, value: str) -> bool:
    return (is_secret_name(name) or name.lower() in _SECRET_PARAMETERS) and not variables_in(unquote_plus(value))


def _is_secret_segment(segment: str, previous: str, in_path: PathSecrets) -> bool:
    if in_path is PathSecrets.NONE or len(segment) < 8 or variables_in(segment) or _BEFORE_AN_ID.fullmatch(previous):
        return False
    if _BEFORE_A_SECRET.fullmatch(previous):
        return len(segment) >= 16 or not segment.isalpha()
    return in_path is PathSecrets.RANDOM and _looks_random(segment)


def _looks_random(segment: str) -> bool:
    # Names change between small letters, capitals and digits only where a word ends.
    has_every_kind = all(any(map(is_kind, segment)) for is_kind in (str.islower, str.isupper, str.isdigit))
    is_jumbled = len(segment) >= 12 and len(_CHANGE_OF_KIND.findall(segment)) >= (3 if has_every_kind else 5)
    return bool(_UUID.search(segment) or ((is_jumbled or _LONG_RUN.search(segment)) and not _is_name(segment)))


def _is_name(segment: str) -> bool:
    """Whether it is mostly words, such as OrderServiceV2. Redacting those would spoil tools and their results."""
    if any(re.search(r"\d\D+\d", run) for run in re.findall(r"[A-Za-z\d]{12,}", segment)):
        return False  # a word has a number at one place at most
    without_words = _WORD.sub(lambda word: word[0] if _UNSAYABLE.search(word[0]) else "-", segment)
    others = [len(other) for other in re.findall(r"[A-Za-z\d]+", without_words)]
    return max(others, default=0) < 8 and sum(others) < 0.45 * sum(map(str.isalnum, segment))
