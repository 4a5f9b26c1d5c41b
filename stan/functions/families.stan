// The families and links that have no fast path. Their numbers are their modules' `stan_number`.
//
// Equal rows of a whole response come merged, with their `count`; other rows come one by one.

/** The chances at a linear predictor. */
vector inverse_link(int link, vector eta) {
  vector[size(eta)] chances;
  if (link == 1) {
    chances = inv_logit(eta);
  } else if (link == 2) {
    chances = Phi(eta);
  }
  return chances;
}

real bernoulli_rows(data vector y, data vector count, int link, vector eta) {
  vector[size(y)] towards_outcome = (2 * y - 1) .* eta;
  return dot_product(count, log(inverse_link(link, towards_outcome)));
}

/** Without the binomial coefficients. */
real binomial_rows(data vector y, data vector trials, data vector count, int link, vector eta) {
  vector[size(y)] reversed = -eta;
  return dot_product(count .* y, log(inverse_link(link, eta)))
         + dot_product(count .* (trials - y), log(inverse_link(link, reversed)));
}

real cumulative_rows(data vector y, data vector count, int link, vector eta, vector thresholds) {
  // Far enough out for a chance of exactly 0 or 1, and finite for the gradient's sake.
  vector[size(thresholds) + 1] lowest = append_row(-1e4, thresholds);
  vector[size(thresholds) + 1] highest = append_row(thresholds, 1e4);
  array[size(y)] int category = to_int(to_array_1d(y));
  vector[size(y)] below = lowest[category] - eta, above = highest[category] - eta;
  return dot_product(count, log(inverse_link(link, above) - inverse_link(link, below)));
}

real student_rows(data vector y, vector eta, vector auxiliary) {
  return student_t_lpdf(y | auxiliary[2], eta, auxiliary[1]);
}

/** The log likelihood, up to a constant. `auxiliary` has the family's parameters or thresholds. */
real family_rows(int family, int link, data vector y, data vector trials, data vector count,
                 vector eta, vector auxiliary) {
  real total;
  if (family == 1) {
    total = bernoulli_rows(y, count, link, eta);
  } else if (family == 2) {
    total = cumulative_rows(y, count, link, eta, auxiliary);
  } else if (family == 3) {
    total = student_rows(y, eta, auxiliary);
  } else if (family == 4) {
    total = binomial_rows(y, trials, count, link, eta);
  }
  return total;
}
