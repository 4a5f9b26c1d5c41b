"""Constant matrices in two flat arrays, as `stan/functions/packed.stan` reads them."""

from typing import Any

import numpy as np
from scipy import sparse

from prestudy.model.arithmetic import Floats

# In Stan, an entry of a sparse matrix costs about as much as this many of a dense one.
_SPARSE_COST = 5


class Packer:
    def __init__(self) -> None:
        self._values: list[Floats] = [np.empty(0)]
        self._indices: list[np.ndarray] = [np.empty(0, dtype=np.int64)]

    def add(self, matrix: Floats | sparse.sparray) -> list[int]:
        """Store the matrix, and return the five numbers by which Stan finds it."""
        rows, columns = matrix.shape
        value_start, index_start = sum(map(len, self._values)) + 1, 0
        filled = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)  # type: ignore[union-attr]
        if filled == 0:
            return [rows, columns, value_start, 0, 0]
        if filled * _SPARSE_COST > rows * columns:
            dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            values = dense.ravel(order="F")
        else:
            compressed = sparse.csr_array(matrix)
            compressed.eliminate_zeros()
            values, index_start = compressed.data, sum(map(len, self._indices)) + 1
            self._indices += [compressed.indices + 1, compressed.indptr + 1]
        self._values.append(values)
        return [rows, columns, value_start, len(values), index_start]

    def data(self) -> dict[str, Any]:
        values, indices = np.concatenate(self._values), np.concatenate(self._indices)
        return {
            "n_values": len(values),
            "n_indices": len(indices),
            "values": values,
            "indices": indices,
        }
