"""BM25 over weighted terms."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tenants.catalog.search.texts import ToolText

SATURATION = 1.2  # BM25's k1
LENGTH_PENALTY = 0.75  # its b


class Keywords:
    def __init__(self, texts: Sequence[ToolText]) -> None:
        self._size = len(texts)
        all_terms = list(itertools.chain.from_iterable(text.terms for text in texts))
        self._numbers = {term: number for number, term in enumerate(dict.fromkeys(all_terms))}
        # These three have an entry for each term of each tool.
        terms = np.fromiter(map(self._numbers.__getitem__, all_terms), np.int32)
        tools = np.repeat(np.arange(self._size, dtype=np.int32), [len(text.terms) for text in texts] or 0)
        weights = np.frombuffer(b"".join(text.weights for text in texts), np.float32)

        uses = np.bincount(terms)
        rarity = np.log1p((self._size - uses + 0.5) / (uses + 0.5))
        lengths = np.bincount(tools, weights)[tools] * self._size / (weights.sum() or 1)
        scores = rarity[terms] * weights / (weights + SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths))
        by_term = np.argsort(terms)
        self._tools, self._scores = tools[by_term], scores[by_term].astype(np.float32)
        self._starts = np.concatenate([[0], np.cumsum(uses)])

    def __contains__(self, term: str) -> bool:
        return term in self._numbers

    def scores(self, terms: Iterable[str]) -> NDArray[np.float32]:
        """One for each tool: above 0 if it has any of the terms."""
        scores = np.zeros(self._size, np.float32)
        for term in dict.fromkeys(terms):
            if (number := self._numbers.get(term)) is not None:
                entries = slice(self._starts[number], self._starts[number + 1])
                scores[self._tools[entries]] += self._scores[entries]
        return scores
