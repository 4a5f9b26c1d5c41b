/**
 * A lower triangular root of a covariance matrix, from SDs and canonical partial correlations.
 * `positions` gives each correlation's row and column, by row and then by column; others are 0.
 */
matrix covariance_root(vector sds, vector partial, array[,] int positions) {
  matrix[size(sds), size(sds)] root = diag_matrix(sds);
  for (c in 1 : size(partial)) {
    int i = positions[c, 1];
    root[i, positions[c, 2]] = partial[c] * root[i, i];
    root[i, i] *= sqrt(1 - square(partial[c]));
  }
  return root;
}

/** The inverse of a small lower triangular matrix. */
matrix invert_lower(matrix lower_triangle) {
  matrix[rows(lower_triangle), rows(lower_triangle)] inverted = lower_triangle;
  for (i in 1 : rows(inverted)) {
    inverted[i, i] = inv(lower_triangle[i, i]);
    for (j in 1 : i - 1) {
      real total = lower_triangle[i, j] * inverted[j, j];
      for (m in j + 1 : i - 1) {
        total = fma(lower_triangle[i, m], inverted[m, j], total);
      }
      inverted[i, j] = -total * inverted[i, i];
    }
  }
  return inverted;
}

/** Ordinal thresholds that lie `gaps` apart, and whose mean under `weights` is 0. */
vector centered_thresholds(vector gaps, data vector weights) {
  vector[size(gaps) + 1] from_first = append_row(0, cumulative_sum(gaps));
  return from_first - dot_product(weights, from_first);
}

/** The sum of x' precision x over the levels, whose `effects` come column by column. */
real sum_of_quadratics(vector effects, matrix precision) {
  int J = size(effects) %/% rows(precision);
  real total = 0;
  for (i in 1 : rows(precision)) {
    vector[J] column = segment(effects, (i - 1) * J + 1, J);
    total += precision[i, i] * dot_self(column);
    for (j in 1 : i - 1) {
      total += 2 * precision[i, j] * dot_product(column, segment(effects, (j - 1) * J + 1, J));
    }
  }
  return total;
}
