// The fast paths' log likelihoods, less their constants and the terms linear in the effects.
//
// Equal rows come merged, with their `count`. A row's linear predictor is a sum of `parts`, one
// for each slot, such as the participant's and the item's, and of its own covariates' terms.

/** exp() of each row's linear predictor, if it has only parts: they are far fewer than the rows. */
vector multiply_parts(vector parts, data array[,] int part) {
  vector[size(parts)] factors = exp(parts);
  vector[size(part[1])] product = factors[part[1]];
  for (slot in 2 : size(part)) {
    product .*= factors[part[slot]];
  }
  return product;
}

/** Each row's linear predictor. */
vector add_parts(vector parts, data array[,] int part, data matrix covariates, vector slopes) {
  vector[rows(covariates)] total = covariates * slopes;
  for (slot in 1 : size(part)) {
    total += parts[part[slot]];
  }
  return total;
}

/** For a normal response, from the lower triangle of its and the predictors' cross products. */
real collapsed_kernel(vector moments, vector coefficients) {
  int n = size(coefficients);
  real total = -0.5 * moments[size(moments)];
  for (i in 1 : n) {
    int before = (i * (i - 1)) %/% 2;
    real slope = moments[size(moments) - n - 1 + i] - 0.5 * moments[before + i] * coefficients[i];
    for (j in 1 : i - 1) {
      slope -= moments[before + j] * coefficients[j];
    }
    total += slope * coefficients[i];
  }
  return total;
}

/** Bernoulli and binomial rows, and an ordinal row once for each threshold beside its category. */
real logistic_kernel(vector odds, data vector count) {
  // In two steps, or stanc turns this into log1p, which is not vectorised and takes twice as long.
  vector[size(count)] normalizers = odds + 1;
  return -dot_product(count, log(normalizers));
}

/** Each of the positive `responses` occurs with its `frequency`. */
real negbinomial_kernel(vector means, data vector count, data vector row_sums,
                        data vector responses, data vector frequency, real shape) {
  vector[size(count)] normalizers = log1p(means * inv(shape));
  return -dot_product(row_sums, normalizers) - shape * dot_product(count, normalizers)
         - sum(row_sums) * log(shape) - dot_product(frequency, lbeta(responses, shape));
}
