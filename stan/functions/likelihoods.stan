// Log likelihoods, less their constants and their terms that are linear in the effects.
//
// Equal rows come merged, with their `count`. A row's linear predictor is a sum of `parts`, one
// for each slot, such as the participant's and the item's. There are far fewer parts than rows,
// so it is the parts that get exponentiated.

/** A copy that stanc --O1 stores as one block of numbers, which halves the cost of a row. */
vector contiguous(vector x) {
  vector[size(x)] block_copy = rep_vector(0 * x[1], size(x));
  block_copy += x;
  return block_copy;
}

/** exp() of each row's linear predictor. */
vector exp_rows(vector parts, data array[,] int part) {
  vector[size(parts)] factors = exp(contiguous(parts));
  vector[size(part[1])] product = factors[part[1]];
  for (slot in 2 : size(part)) {
    product .*= factors[part[slot]];
  }
  return product;
}

/** `means` are the merged rows' mean responses, and `within` the sum of squares around them. */
real normal_kernel(vector parts, data array[,] int part, data vector count, data vector means,
                   data real within, real sigma) {
  vector[size(parts)] terms = contiguous(parts);
  vector[size(count)] residuals = means - terms[part[1]];
  for (slot in 2 : size(part)) {
    residuals -= terms[part[slot]];
  }
  return -0.5 * (within + dot_product(count, square(residuals))) / square(sigma);
}

/** The same from `moments`, the lower triangle of the cross products of predictors and response. */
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

/** Bernoulli and binomial rows, and an ordinal row once for each cut point beside its category. */
real logistic_kernel(vector parts, data array[,] int part, data vector count) {
  vector[size(count)] odds = exp_rows(parts, part);
  // In two steps, or stanc turns this into log1p, which is not vectorised and takes twice as long.
  vector[size(count)] normalizers = odds + 1;
  return -dot_product(count, log(normalizers));
}

real poisson_kernel(vector parts, data array[,] int part, data vector count) {
  vector[size(count)] rates = exp_rows(parts, part);
  return -dot_product(count, rates);
}

/** The parts hold -log(shape). Each positive response occurs `tally` times; `sums` are by row. */
real negbinomial_kernel(vector parts, data array[,] int part, data vector count, data vector sums,
                        data vector responses, data vector tally, real shape) {
  vector[size(count)] ratios = exp_rows(parts, part);
  vector[size(count)] normalizers = log1p(ratios);
  return -dot_product(sums, normalizers) - shape * dot_product(count, normalizers)
         - dot_product(tally, lbeta(responses, shape));
}
