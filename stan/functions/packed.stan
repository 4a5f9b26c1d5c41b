/**
 * A constant matrix times `x`.
 *
 * `map` holds the matrix's rows, its columns, where it starts in `values`, how many values it
 * has, and where it starts in `indices`. A dense matrix is stored by column and has no indices.
 * A sparse one is in compressed rows: each value's column, then where each row starts.
 */
vector times(data array[] int map, data vector values, data array[] int indices, vector x) {
  vector[map[1]] product;
  if (map[5] == 0) {
    product = to_matrix(segment(values, map[3], map[4]), map[1], map[2]) * x;
  } else {
    product = csr_matrix_times_vector(map[1], map[2], segment(values, map[3], map[4]),
                                      segment(indices, map[5], map[4]),
                                      segment(indices, map[5] + map[4], map[1] + 1), x);
  }
  return product;
}

/** For each entry of a symmetric matrix, its position in the lower triangle stored by row. */
array[] int triangle_positions(int n) {
  array[n * n] int positions;
  for (i in 1 : n) {
    for (j in 1 : n) {
      positions[(i - 1) * n + j] = choose(max(i, j), 2) + min(i, j);
    }
  }
  return positions;
}

/** A copy that stanc --O1 stores as one block of numbers, which makes vector arithmetic cheap. */
vector contiguous(vector x) {
  vector[size(x)] block_copy = rep_vector(0 * x[1], size(x));
  block_copy += x;
  return block_copy;
}
