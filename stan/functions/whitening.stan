// A grouping has many small K x K matrices. Scalar loops over them cost far less than a matrix
// function for each. One column of `scales` holds a lower triangular matrix G, stored by row,
// such that G'G is the conditional covariance of a level's effects.
//
// stanc --O1 pastes an argument into each place where it is used: pass variables, not expressions.
// Its --debug-mem-patterns shows whether vectors over levels or rows stay contiguous (SoA).

/** For each of P patterns, the inverse Cholesky factor of its information plus `precision`. */
matrix conditional_scales(data vector information, int before, matrix precision, int P) {
  int K = rows(precision);
  matrix[K * K, P] scales;
  matrix[K, K] root;
  for (p in 1 : P) {
    for (i in 1 : K) {
      int at = (i - 1) * K;
      for (j in 1 : i) {
        real rest = precision[i, j] + information[before + (p - 1) * K * K + at + j];
        for (m in 1 : j - 1) {
          rest -= root[i, m] * root[j, m];
        }
        if (j < i) {
          root[i, j] = rest * scales[(j - 1) * K + j, p];
        } else {
          scales[at + i, p] = inv_sqrt(rest);
        }
      }
      for (j in 1 : i - 1) {
        real total = root[i, j] * scales[(j - 1) * K + j, p];
        for (m in j + 1 : i - 1) {
          total = fma(root[i, m], scales[(m - 1) * K + j, p], total);
        }
        scales[at + j, p] = -total * scales[at + i, p];
      }
    }
  }
  return scales;
}

/** The lower triangles of G'G, by pattern and then by row. */
vector conditional_covariances(matrix scales, int K) {
  vector[(cols(scales) * K * (K + 1)) %/% 2] covariances;
  int next = 1;
  for (p in 1 : cols(scales)) {
    for (i in 1 : K) {
      for (j in 1 : i) {
        real total = scales[(i - 1) * K + i, p] * scales[(i - 1) * K + j, p];
        for (m in i + 1 : K) {
          total = fma(scales[(m - 1) * K + i, p], scales[(m - 1) * K + j, p], total);
        }
        covariances[next] = total;
        next += 1;
      }
    }
  }
  return covariances;
}

/** The sum of log det G over all levels. */
real log_determinants(matrix scales, data vector pattern_sizes, int K) {
  real total = 0;
  for (i in 1 : K) {
    total += log(scales[(i - 1) * K + i]) * pattern_sizes;
  }
  return total;
}

/**
 * G v for each level, or G' v. `v` has all levels' first column, then their second, and so on.
 * `entries` has all patterns' first entry of G, then their second.
 */
vector times_scales(vector entries, array[] int pattern, vector v, int K, int transposed) {
  int J = size(pattern), P = size(entries) %/% (K * K);
  vector[J * K] product;
  for (i in 1 : K) {
    vector[J] total;
    int first = transposed ? i : 1;
    for (m in first : (transposed ? K : i)) {
      int entry = transposed ? (m - 1) * K + i : (i - 1) * K + m;
      vector[P] by_pattern = segment(entries, (entry - 1) * P + 1, P);
      vector[J] term = by_pattern[pattern] .* segment(v, (m - 1) * J + 1, J);
      if (m == first) {
        total = term;
      } else {
        total += term;
      }
    }
    product[(i - 1) * J + 1 : i * J] = total;
  }
  return product;
}

/** The mean plus noise of a Gaussian with precision `root * root'` and linear term `score`. */
vector draw_fixed(matrix root, vector score, vector z) {
  int n = rows(root);
  vector[n] solved = score;
  for (i in 1 : n) {
    for (m in 1 : i - 1) {
      solved[i] -= root[i, m] * solved[m];
    }
    solved[i] /= root[i, i];
  }
  solved += z;
  for (from_end in 1 : n) {
    int i = n + 1 - from_end;
    for (m in i + 1 : n) {
      solved[i] -= root[m, i] * solved[m];
    }
    solved[i] /= root[i, i];
  }
  return solved;
}
