"""Ranks tools for a query, with stemmed BM25."""

import re
from collections.abc import Iterator, Sequence

import bm25s
import numpy as np
import Stemmer

from tenants.catalog.tool import CatalogTool

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


def _terms(text: str) -> list[str]:
    stems: list[str] = Stemmer.Stemmer("english").stemWords([word.lower() for word in _WORD.findall(text)])
    return stems


class SearchIndex:
    def __init__(self, tools: Sequence[CatalogTool]) -> None:
        self._tools = tools
        self._bm25 = bm25s.BM25()
        if tools:
            texts = (f"{tool.name} {tool.name} {tool.description}" for tool in tools)
            self._bm25.index([_terms(text) for text in texts], show_progress=False)

    def rank(self, query: str) -> Iterator[CatalogTool]:
        """The tools that match at all, best first."""
        if self._tools and (terms := _terms(query)):
            scores = self._bm25.get_scores(terms)
            for position in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]:
                yield self._tools[position]
