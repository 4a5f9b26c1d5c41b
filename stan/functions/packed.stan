/**
 * A constant matrix times `x`.
 *
 * `map` holds the matrix's rows, its columns, where it starts in `values`, how many values it
 * has, and where it starts in `indices`. A dense matrix is stored by column and has no indices.
 * A sparse one is in compressed rows: each value's column, then where each row starts.
 */
vector times(data array[] int map, data vector values, data array[] int indices, vector x) {
  vector[map[1]] product;
  if (map[4] == 0) {
    product = zeros_vector(map[1]);
  } else if (map[5] == 0) {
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

/** How many levels have each pattern. A grouping's counts start where its levels start. */
vector count_patterns(array[] int pattern, array[] int n_levels) {
  vector[size(pattern)] counts = zeros_vector(size(pattern));
  int before = 0;
  for (J in n_levels) {
    for (j in 1 : J) {
      counts[before + pattern[before + j]] += 1;
    }
    before += J;
  }
  return counts;
}
