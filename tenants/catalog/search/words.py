"""Cuts text into words, in the same way for tools and for queries."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

_UNSPACED = "\u0e00-\u0e7f\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CAMEL_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_ACCENT = re.compile("[\u0300-\u036f\u05b0-\u05bc\u064b-\u0652]")  # with the optional vowels of Hebrew and Arabic
_STROKED = str.maketrans("łŁøØđĐ\u0131", "lLoOdDi")  # Unicode does not take these apart
_FILLER_TEXT = """
    a also an and any are as at be been but by can could d did do does for from had has have he how i if in is it its
    like ll m me my need of on or our please s she should so some t that the their them then there these they this
    those to want was we were what which who will with would you your
"""
_FILLERS = frozenset(_FILLER_TEXT.split())


def words(text: str) -> list[str]:
    """Those worth searching for, in lower case and without accents."""
    found: list[str] = []
    for unspaced, run in _RUN.findall(_without_accents(text)):
        if unspaced:  # nothing marks where its words end, so characters and their pairs stand in for them
            found += [*unspaced, *(unspaced[start : start + 2] for start in range(len(unspaced) - 1))]
        else:
            parts = _CAMEL_PART.findall(run)
            found += map(str.casefold, parts if len(parts) == 1 else [*parts, run])  # GitHub is also written github
    return [word for word in found if word not in _FILLERS]


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))  # threads cannot share a stemmer


def spelt_out(name: str) -> str:
    """`getUser_id` as `get user id`."""
    return " ".join(_CAMEL_PART.findall(name)).lower()


def name_key(name: str) -> str:
    """What a name is, whatever its case and separators."""
    return re.sub(r"[\W_]+", "", _without_accents(name)).casefold()


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(_STROKED)
