"""The distinct texts of an input, from which `suggest` and `discover` select."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ontolore.corpus.sampling import fold_case_and_spacing, hash_text
from ontolore.corpus.tokenizer import Int64Array


@dataclass(frozen=True, eq=False)
class TextPool:
    """Distinct texts in hash order, so that any prefix is an unbiased sample of the input.

    Attributes:
        texts: The texts.
        rows: The input row of each text's first occurrence.

    >>> pool = TextPool.from_texts(["Tea", "", "tea ", "milk"])
    >>> sorted(zip(pool.rows.tolist(), pool.texts))
    [(0, 'Tea'), (3, 'milk')]
    """

    texts: list[str]
    rows: Int64Array

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], excluded_digests: Collection[bytes] = (), excluded_texts: Sequence[str] = ()
    ) -> TextPool:
        """Build a pool. Texts that differ only in case or spacing count as one.

        Args:
            texts: The input. Blank texts are skipped.
            excluded_digests: The digests of texts to skip.
            excluded_texts: Further texts to skip.

        Returns:
            The first occurrence of each remaining text.
        """
        digests = list(map(hash_text, texts))
        seen = {"", *map(fold_case_and_spacing, excluded_texts)}
        seen.update(
            fold_case_and_spacing(text)
            for text, digest in zip(texts, digests, strict=True)
            if digest in excluded_digests
        )
        rows = []
        for row, text in enumerate(texts):
            folded = fold_case_and_spacing(text)
            if folded not in seen:
                seen.add(folded)
                rows.append(row)
        rows.sort(key=digests.__getitem__)
        return cls([texts[row] for row in rows], np.array(rows, np.int64))

    def __len__(self) -> int:
        return len(self.texts)

    def get_texts(self, indices: Int64Array) -> list[str]:
        """Return the texts at `indices` in the pool."""
        return [self.texts[index] for index in indices.tolist()]
