/**
 * The priors' joint log density, up to a constant. Kinds: 0 flat, 1 normal, 2 student_t, 3 cauchy,
 * 4 exponential, 5 gamma, 6 inv_gamma, 7 lognormal, with their arguments in Stan's order.
 */
real log_priors(vector x, data array[] int kind, data array[] vector a) {
  real total = 0;
  for (i in 1 : size(kind)) {
    if (kind[i] == 1) {
      total -= 0.5 * square((x[i] - a[i, 1]) / a[i, 2]);
    } else if (kind[i] == 2) {
      total -= 0.5 * (a[i, 1] + 1) * log1p(square((x[i] - a[i, 2]) / a[i, 3]) / a[i, 1]);
    } else if (kind[i] == 3) {
      total -= log1p(square((x[i] - a[i, 1]) / a[i, 2]));
    } else if (kind[i] == 4) {
      total -= a[i, 1] * x[i];
    } else if (kind[i] == 5) {
      total += (a[i, 1] - 1) * log(x[i]) - a[i, 2] * x[i];
    } else if (kind[i] == 6) {
      total -= (a[i, 1] + 1) * log(x[i]) + a[i, 2] / x[i];
    } else if (kind[i] == 7) {
      total -= log(x[i]) + 0.5 * square((log(x[i]) - a[i, 1]) / a[i, 2]);
    }
  }
  return total;
}
