// From the sampler's coordinates to the model's parameters. Defines `x`, `deviation`, `sds`,
// `correlations`, `auxiliary`, `thresholds`, `moments`, and `log_weight`: the Jacobian, plus the
// log densities of the correlations, the group effects and the spare fixed effects.
vector[size(theta_center)] theta = fma(theta_scale, z_theta, theta_center);
real log_weight = 0;
if (tail_stretch > 0) {
  // Counts that look Poisson leave log(shape) a long tail above, and a wall below.
  int last = size(theta);
  theta[last] += theta_scale[last] * tail_stretch * (log1p_exp(z_theta[last]) - log2());
  log_weight += log1p(tail_stretch * inv_logit(z_theta[last]));
}
// The family's parameters, or the gaps between thresholds.
vector[n_auxiliary] auxiliary = auxiliary_lower + exp(tail(theta, n_auxiliary));
log_weight += sum(tail(theta, n_auxiliary));

vector[n_thresholds] thresholds;
if (n_thresholds) {
  thresholds = centered_thresholds(auxiliary, threshold_weights);
}
real sigma = has_scale ? auxiliary[1] : 1;

// A 1, so that constant maps may have an offset; the fixed effects' deviation from their mode; each
// grouping's effects, column by column; and room for the thresholds.
vector[n_inputs] x = rep_vector(1 + 0 * sigma, n_inputs);
vector[n_fixed] deviation;
vector[n_sds] sds;
vector[sum(n_correlations)] correlations;
vector[n_moments] moments;

if (n_groupings == 0) {
  deviation = sigma * (fixed_scales * z_fixed);
  x[2 : n_fixed + 1] = contiguous(deviation);
  log_weight += n_fixed * log(sigma);
} else {
  // A mirrored SD has a sign, which the model cannot see: no wall and no long tail at 0.
  vector[n_sds] signed_sds;
  for (i in 1 : n_sds) {
    signed_sds[i] = sd_unit[i] * (sd_mirrored[i] ? sinh(theta[i]) : exp(theta[i]));
    log_weight += sd_mirrored[i] ? log(cosh(theta[i])) : theta[i];
  }
  sds = abs(signed_sds);
  vector[size(correlations)] partials = tanh(theta[n_sds + 1 : size(theta) - n_auxiliary]);
  log_weight += dot_product(correlation_shape, log1m(square(partials)));

  int known = 1 + n_fixed;
  int levels_before = 0, patterns_before = 0, sds_before = 0, pairs_before = 0;
  int information_before = 0;
  for (g in 1 : n_groupings) {
    int J = n_levels[g], K = n_columns[g], P = n_patterns[g], C = n_correlations[g];

    // To a parent, the effects nested in it are more noise.
    real variance = noise_weights[g, 1] * square(sigma);
    for (i in 1 : n_sds) {
      if (noise_weights[g, i + 1] > 0) {
        variance += noise_weights[g, i + 1] * square(sds[i]);
      }
    }
    real log_noise = 0.5 * log(variance);

    vector[K] group_sds = segment(signed_sds, sds_before + 1, K);
    vector[C] group_partials = partials[pairs_before + 1 : pairs_before + C];
    array[C, 2] int pairs = correlated[pairs_before + 1 : pairs_before + C];
    matrix[K, K] root = covariance_root(group_sds, group_partials, pairs);
    for (c in 1 : C) {
      correlations[pairs_before + c] = dot_product(root[pairs[c, 1]], root[pairs[c, 2]])
                                       / abs(prod(group_sds[pairs[c]]));
    }
    matrix[K, K] precision = crossprod(invert_lower(root));
    matrix[K, K] relative_precision = variance * precision;
    matrix[K * K, P] scales = conditional_scales(information, information_before,
                                                 relative_precision, P);

    // The fixed effects, with this grouping's effects integrated out.
    moments = (fixed_base[g]
               - times(fixed_update[g], values, indices, conditional_covariances(scales, K)))
              / variance;
    matrix[n_fixed, n_fixed] fixed_precision = to_matrix(moments[symmetric], n_fixed, n_fixed);
    matrix[n_fixed, n_fixed] fixed_root = cholesky_decompose(add_diag(fixed_precision,
                                                                      fixed_prior_precision));
    vector[n_fixed] fixed_score = segment(moments, n_moments - n_fixed, n_fixed)
                                  + fixed_prior_score;
    deviation = draw_fixed(fixed_root, fixed_score,
                           segment(z_fixed, (g - 1) * n_fixed + 1, n_fixed));
    real n_all = sum(segment(pattern_sizes, patterns_before + 1, P));
    log_weight += log_determinants(scales, segment(pattern_sizes, patterns_before + 1, P), K)
                  + n_all * (K * log_noise - sum(log(abs(diagonal(root)))))
                  - sum(log(diagonal(fixed_root)));
    if (collapsed) {
      break;
    }

    // Where the shift undoes all that earlier groupings do to this one, the coupling omits both.
    x[2 : n_fixed + 1] = contiguous(deviation);
    if (g > 1 && coupling[g, 2] == known) {
      x[2 : n_fixed + 1] += times(fixed_shift[g], values, indices, head(x, known));
    }
    vector[J * K] score = times(coupling[g], values, indices, head(x, coupling[g, 2]));
    if (coupling[g, 2] < known) {
      x[2 : n_fixed + 1] += times(fixed_shift[g], values, indices, head(x, known));
    }

    // The effects G'(G score + z), given the fixed effects and the groupings before.
    vector[K * K * P] flat_scales = to_vector(scales');
    vector[K * K * P] entries = contiguous(flat_scales);
    array[J] int level_pattern = segment(pattern, levels_before + 1, J);
    vector[J * K] whitened = times_scales(entries, level_pattern, score, K, 0);
    if (g == n_groupings && integrate_last) {
      log_weight += 0.5 * dot_self(whitened) / variance;
      break;
    }
    if (has_scale || noise_weights[g, 1] < 1) {
      whitened += sqrt(variance) * segment(z_effects, known - n_fixed, J * K);
    } else {
      whitened += segment(z_effects, known - n_fixed, J * K);
    }
    vector[J * K] level_effects = times_scales(entries, level_pattern, whitened, K, 1);
    x[known + 1 : known + J * K] = level_effects;
    known += J * K;
    log_weight -= 0.5 * sum_of_quadratics(level_effects, precision);

    // Only the last grouping's fixed effects are the model's. Earlier ones are spare variables,
    // and any normalised density for them leaves the posterior as it is.
    if (g < n_groupings) {
      log_weight -= 0.5 * dot_self(times(spare_residual[g], values, indices, head(x, known)))
                    / variance + n_fixed * log_noise;
    }
    levels_before += J;
    patterns_before += P;
    sds_before += K;
    pairs_before += C;
    information_before += P * K * K;
  }
  if (n_groupings > 1) {
    for (i in 1 : n_fixed) {
      // By way of a slice: a single index would stop `x` from being contiguous.
      deviation[i] = sum(x[i + 1 : i + 1]);
    }
  }
}
