"""Ranks a catalog's tools for a query: by name, by keywords, and by meaning if there is a model."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tenants.catalog.search.keywords import Keywords
from tenants.catalog.search.spelling import Speller
from tenants.catalog.search.texts import ToolText
from tenants.catalog.search.words import name_key, stem, words
from tenants.catalog.tool import CatalogTool

if TYPE_CHECKING:
    from tenants.catalog.search.encoder import Encoder

KEYWORD_WEIGHT = 0.05  # of a BM25 score, against 1 for the cosine
MIN_SIMILARITY = 0.25  # for a tool that shares no word with the query
MIN_SIMILARITY_TO_GIBBERISH = 0.5  # which lies close to any tool that is full of abbreviations
MIN_LETTERS_PER_PIECE = 3  # the model cuts gibberish finer than this
MAX_CORRECTIONS = 4
MAX_QUERY_TOKENS = 32  # the model's time grows with each; keywords still see the whole query


class SearchIndex:
    """Immutable, so threads may share it. `texts` and the rows of `vectors` are in the order of `tools`."""

    def __init__(
        self,
        tools: Sequence[CatalogTool],
        texts: Sequence[ToolText],
        encoder: "Encoder | None",
        vectors: NDArray[np.float32] | None,
    ) -> None:
        self.encoder = encoder
        self._tools = tools
        self._vectors = vectors
        self._embedded = np.zeros(len(tools), bool) if vectors is None else vectors.any(axis=1)
        self._keywords = Keywords(texts)
        self._word_speller = Speller(itertools.chain.from_iterable(text.spellings for text in texts))
        self._named: dict[str, list[int]] = {}
        for position, text in enumerate(texts):
            for key in text.name_keys:
                self._named.setdefault(key, []).append(position)
        self._name_speller = Speller(iter(self._named))
        sources = {source: name_key(source) for source in {tool.source for tool in tools}}
        self._of_source: dict[str, list[int]] = {}
        for position, tool in enumerate(tools):
            self._of_source.setdefault(sources[tool.source], []).append(position)

    def rank(self, query: str) -> Iterator[CatalogTool]:
        """The tools that match at all, best first. The work is done before this returns."""
        query = query.strip().strip("`'\"")
        given = words(query)
        unknown = [word for word in dict.fromkeys(given) if self._may_be_misspelt(word)][:MAX_CORRECTIONS]
        corrections = {word: right for word in unknown if (right := self._word_speller.correct(word))}
        meant = [corrections.get(word, word) for word in given]
        corrected = query.encode(errors="replace").decode()  # the tokenizer refuses a lone surrogate
        for word, right in corrections.items():
            corrected = re.sub(re.escape(word), right, corrected, flags=re.IGNORECASE)

        scores = self._scores(corrected, meant)
        # Each of these outranks all that came before it.
        for positions in (
            self._of_source.get(name_key(query)),
            self._mentioned(query),
            self._named.get(name_key(corrected)),
            # A slip can make another word, as in `boo_flight`. A single known word is taken as it is.
            self._nearly_named(query) if unknown or len(given) > 1 else None,
            self._named.get(name_key(query)),
            [at for at in self._named.get(name_key(query), ()) if self._is_called(at, query)],
        ):
            if positions:
                scores[positions] += scores.max() + 1
        found = np.flatnonzero(scores > 0)
        return (self._tools[position] for position in found[np.argsort(-scores[found], kind="stable")])

    def _may_be_misspelt(self, word: str) -> bool:
        # The model knows "Paris" for a word, where keywords alone would have to try "parts".
        return stem(word) not in self._keywords and not (self.encoder and self.encoder.pieces(word) == 1)

    def _nearly_named(self, query: str) -> list[int] | None:
        if " " in query or name_key(query) in self._named:
            return None
        return self._named.get(self._name_speller.correct(name_key(query)) or "")

    def _mentioned(self, query: str) -> list[int]:
        """The tools whose whole names, source included, stand among other words."""
        names = {name.rstrip(".:") for name in re.findall(r"[\w./:-]+", query) if "_" in name}
        return [at for name in names for at in self._named.get(name_key(name), ()) if self._tools[at].name == name]

    def _is_called(self, position: int, query: str) -> bool:
        return query in (self._tools[position].name, self._tools[position].own_name)

    def _scores(self, query: str, meant: list[str]) -> NDArray[np.float32]:
        keywords = self._keywords.scores(map(stem, meant))
        if not (self.encoder and self._vectors is not None and self._embedded.any() and meant):
            return keywords
        # Not `@`, for which BLAS would wake a thread on every core.
        similarity = np.einsum("ij,j->i", self._vectors, _embed(self.encoder, query, meant)).clip(min=0)
        # A tool that is waiting for its vector is taken to be as close as its keywords suggest.
        guessed = similarity.max() * keywords / (keywords.max() or 1)
        similarity = np.where(self._embedded, similarity, guessed)
        is_language = any(len(word) >= MIN_LETTERS_PER_PIECE * self.encoder.pieces(word) for word in meant)
        matches = (keywords > 0) | (similarity >= (MIN_SIMILARITY if is_language else MIN_SIMILARITY_TO_GIBBERISH))
        scores: NDArray[np.float32] = (similarity + KEYWORD_WEIGHT * keywords) * matches
        return scores


def _embed(encoder: "Encoder", query: str, meant: list[str]) -> NDArray[np.float32]:
    if encoder.pieces(query) > MAX_QUERY_TOKENS:
        query = " ".join(word for word in dict.fromkeys(meant) if not word.isdigit())
    return encoder.embed(query, MAX_QUERY_TOKENS)
