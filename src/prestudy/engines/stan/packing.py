"""Constant matrices in two flat arrays, as `stan/functions/packed.stan` reads them."""

from typing import Any

import numpy as np
from scipy import sparse

from prestudy.arrays import Floats

# In Stan, an entry of a sparse matrix costs about as much as this many of a dense one.
_SPARSE_COST = 5


def is_dense(matrix: Floats | sparse.sparray) -> bool:
    """Whether Stan multiplies faster with the zeros than without."""
    filled = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)  # type: ignore[union-attr]
    return bool(filled * _SPARSE_COST >= np.prod(matrix.shape))


class Packer:
    def __init__(self) -> None:
        self._values: list[Floats] = []
        self._indices: list[np.ndarray] = [np.empty(0, dtype=np.int64)]

    def add(self, matrix: Floats | sparse.sparray) -> list[int]:
        """Store the matrix, and return the five numbers by which Stan finds it."""
        value_start, index_start = sum(map(len, self._values)) + 1, 0
        if is_dense(matrix):
            dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            values = dense.ravel(order="F")
        else:
            compressed = sparse.csr_array(matrix)
            compressed.eliminate_zeros()
            values, index_start = compressed.data, sum(map(len, self._indices)) + 1
            self._indices += [compressed.indices + 1, compressed.indptr + 1]
        self._values.append(values)
        return [*matrix.shape, value_start, len(values), index_start]

    def data(self) -> dict[str, Any]:
        # One more, since Stan wants even an empty segment to start within its vector.
        values, indices = np.concatenate([*self._values, [0]]), np.concatenate(self._indices)
        return {
            "n_values": len(values),
            "n_indices": len(indices),
            "values": values,
            "indices": indices,
        }
