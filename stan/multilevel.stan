// Every model that prestudy fits. Sizes, priors and the family are data, so this compiles once.
//
// The sampler moves in whitened coordinates. `effects.stan` maps them to the model's parameters
// with the help of a Gaussian approximation of the likelihood, and accounts for the Jacobian.
// The approximation decides only how fast the sampler mixes: the posterior is exact.
// docs/stan-engine.md derives the map.
functions {
  #include "functions/packed.stan"
  #include "functions/covariance.stan"
  #include "functions/whitening.stan"
  #include "functions/priors.stan"
  #include "functions/likelihoods.stan"
  #include "functions/families.stan"
}
data {
  // Constant matrices differ in size, so they share two stores; see functions/packed.stan.
  int<lower=0> n_values;
  int<lower=0> n_indices;
  vector[n_values] values;
  array[n_indices] int indices;

  // Fixed effects, for centred predictors. `x` holds their distance from `fixed_mode`.
  int<lower=1> n_fixed;
  vector[n_fixed] fixed_mode;
  matrix[n_fixed, n_fixed] fixed_scales;  // their whitening, if there are no groupings

  // Grouping factors, from the fewest levels to the most.
  int<lower=0> n_groupings;
  array[n_groupings] int<lower=1> n_levels;  // or their mixtures, if they are integrated out
  array[n_groupings] int<lower=1> n_columns;
  array[n_groupings] int<lower=0> n_correlations;
  array[sum(n_correlations), 2] int correlated;  // row and column in the Cholesky factor
  vector[sum(n_correlations)] correlation_shape;  // the LKJ prior, for each partial correlation
  vector<lower=0>[sum(n_columns)] sd_unit;
  array[sum(n_columns)] int<lower=0, upper=1> sd_mirrored;

  // The whitening of each grouping. Levels that are equally informative share a pattern.
  array[n_groupings] int<lower=1> n_patterns;
  array[sum(n_levels)] int pattern;
  vector[sum(n_patterns)] pattern_sizes;
  int<lower=0> n_information;
  vector[n_information] information;
  array[n_groupings] vector[1 + sum(n_columns)] noise_weights;
  array[n_groupings] vector[choose(n_fixed + 2, 2)] fixed_base;
  array[n_groupings, 5] int fixed_update;
  array[n_groupings, 5] int fixed_shift;
  array[n_groupings, 5] int spare_residual;
  array[n_groupings, 5] int coupling;
  vector[n_fixed] fixed_prior_precision;
  vector[n_fixed] fixed_prior_score;
  int<lower=0, upper=1> integrate_last;  // the last grouping's effects, for a normal response
  int<lower=0, upper=1> collapsed;  // nothing else is left, so the moments say it all

  // Where the posterior of the SDs, the correlations and the family's parameters roughly lies.
  int<lower=0> n_auxiliary;
  vector[n_auxiliary] auxiliary_lower;
  int<lower=0, upper=1> has_scale;  // the first of them is a sigma
  int<lower=0> n_thresholds;
  vector[n_thresholds] threshold_weights;
  vector[sum(n_columns) + sum(n_correlations) + n_auxiliary] theta_center;
  vector[size(theta_center)] theta_scale;
  real<lower=0> tail_stretch;

  // One row for each intercept or threshold, slope, SD, and parameter of the family, in this order.
  int<lower=0> n_priors;
  array[n_priors] int prior_kind;
  array[n_priors] vector[3] prior_arguments;

  // The likelihood, on distinct rows; see functions/likelihoods.stan and families.stan.
  int<lower=1, upper=6> likelihood;
  int<lower=0> family;
  int<lower=0> link;
  int<lower=0> n_observations;
  array[5] int squares_map;  // for a normal response, which needs no rows
  int<lower=0> n_rows;
  int<lower=0> n_slots;
  array[5] int parts_map;
  array[n_slots, n_rows] int part;
  int<lower=0> n_covariates;
  array[n_covariates] int covariate_column;
  matrix[n_rows, n_covariates] covariates;
  vector[n_rows] row_count;
  int<lower=0, upper=n_rows> n_responses;
  vector[n_responses] row_response;
  int<lower=0, upper=n_rows> n_trials;
  vector[n_trials] row_trials;
  int<lower=0> n_linear;
  vector[n_linear] linear;  // the slopes in `x` of the terms that are linear in it
  int<lower=0> n_distinct;
  vector[n_distinct] distinct_response;
  vector[n_distinct] frequency;

  int<lower=0, upper=1> keep_effects;
}
transformed data {
  int NORMAL = 1, POISSON = 3, NEGBINOMIAL = 4, CUMULATIVE = 5, GENERAL = 6;
  int n_threshold_columns = likelihood == CUMULATIVE ? n_thresholds : 0;  // those that are in `x`
  int n_sds = sum(n_columns), n_effects = 0, n_sampled = 0;
  for (g in 1 : n_groupings) {
    n_effects += n_levels[g] * n_columns[g];
    if (g < n_groupings || !integrate_last) {
      n_sampled = n_effects;
    }
  }
  int n_inputs = 1 + n_fixed + n_sampled + n_threshold_columns;
  int n_moments = choose(n_fixed + 2, 2);
  array[n_fixed * n_fixed] int symmetric = triangle_positions(n_fixed);
}
parameters {
  vector[size(theta_center)] z_theta;
  vector[max(n_groupings, 1) * n_fixed] z_fixed;
  vector[n_sampled] z_effects;
}
model {
  #include "effects.stan"
  target += log_weight;

  vector[n_fixed] fixed = fixed_mode + deviation;
  if (n_thresholds) {
    target += log_priors(append_row(append_row(thresholds - fixed[1], tail(fixed, n_fixed - 1)),
                                    sds), prior_kind, prior_arguments);
  } else {
    target += log_priors(append_row(append_row(fixed, sds), auxiliary), prior_kind,
                         prior_arguments);
  }

  if (collapsed) {
    target += collapsed_kernel(moments, deviation) - n_observations * log(sigma);
  } else if (likelihood == NORMAL) {
    vector[size(x)] crossed = times(squares_map, values, indices, x);
    target += -0.5 * dot_product(x, crossed) / square(sigma) - n_observations * log(sigma);
  } else if (likelihood == GENERAL) {
    x[2 : n_fixed + 1] += fixed_mode;
    vector[parts_map[1]] parts = times(parts_map, values, indices, x);
    vector[n_covariates] slopes = x[covariate_column];
    vector[n_rows] eta = add_parts(parts, part, covariates, slopes);
    vector[max(n_thresholds, n_auxiliary)] of_family = n_thresholds ? thresholds : auxiliary;
    target += family_rows(family, link, row_response, row_trials, row_count, eta, of_family);
  } else {
    x[2 : n_fixed + 1] += fixed_mode;
    if (n_threshold_columns) {
      x[n_inputs - n_threshold_columns + 1 : n_inputs] = contiguous(thresholds);
    }
    vector[parts_map[1]] parts = times(parts_map, values, indices, x);
    target += dot_product(linear, x);
    vector[n_rows] exp_eta;
    if (n_covariates) {
      vector[n_covariates] slopes = x[covariate_column];
      exp_eta = exp(add_parts(parts, part, covariates, slopes));
    } else {
      exp_eta = multiply_parts(parts, part);
    }
    if (likelihood == POISSON) {
      target += -dot_product(row_count, exp_eta);
    } else if (likelihood == NEGBINOMIAL) {
      target += negbinomial_kernel(exp_eta, row_count, row_response, distinct_response, frequency,
                                   auxiliary[1]);
    } else {
      target += logistic_kernel(exp_eta, row_count);
      if (likelihood == CUMULATIVE) {
        target += dot_product(frequency[2 : n_threshold_columns], log1m_exp(-auxiliary));
      }
    }
  }
}
generated quantities {
  // Fixed effects less their mode, thresholds, SDs, correlations, then `auxiliary`.
  vector[n_fixed + n_thresholds + size(theta_center)] reported;
  vector[keep_effects * n_effects] effects;
  {
    #include "effects.stan"
    reported = append_row(append_row(deviation, thresholds),
                          append_row(append_row(sds, correlations), auxiliary));
    effects = x[n_fixed + 2 : n_fixed + 1 + size(effects)];
  }
}
