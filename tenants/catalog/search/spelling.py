"""Finds the word that a misspelt one stands for."""

import difflib
import string
from collections import Counter
from collections.abc import Iterable, Iterator

MIN_LETTERS = 4  # a shorter word is one slip from too many others
MIN_LETTERS_FOR_TWO_SLIPS = 7
MAX_LETTERS = 64


class Speller:
    def __init__(self, known: Iterable[str]) -> None:
        self._uses = Counter(known)
        self._by_opening: dict[str, list[str]] = {}
        for word in self._uses:
            self._by_opening.setdefault(word[:2], []).append(word)

    def correct(self, word: str) -> str | None:
        if not MIN_LETTERS <= len(word) <= MAX_LETTERS or word.isdigit():
            return None
        if near := [other for other in _one_slip_from(word) if other in self._uses]:
            return max(near, key=self._uses.__getitem__)
        if len(word) < MIN_LETTERS_FOR_TWO_SLIPS:
            return None
        # difflib is slow, so it sees only the words that begin alike and are about as long.
        alike = [other for other in self._by_opening.get(word[:2], ()) if abs(len(other) - len(word)) <= 2]
        return next(iter(difflib.get_close_matches(word, alike[:500], n=1, cutoff=0.8)), None)


def _one_slip_from(word: str) -> Iterator[str]:
    for cut in range(len(word) + 1):
        head, tail = word[:cut], word[cut:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in string.ascii_lowercase:
            yield head + letter + tail
            yield head + letter + tail[1:]
