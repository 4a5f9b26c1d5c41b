// From the sampler's coordinates to the model's parameters. Defines `x`, `sds`, `correlations`,
// `auxiliary`, `cuts`, `moments`, and `log_weight`: the Jacobian, plus the log densities of the
// correlations, the group effects and the spare heads.
vector[size(theta_center)] theta = fma(theta_scale, z_theta, theta_center);
real log_weight = 0;
if (shape_stretch > 0) {
  // Counts that look Poisson leave log(shape) a long tail above, and a wall below.
  int last = size(theta);
  theta[last] += theta_scale[last] * shape_stretch * (log1p_exp(z_theta[last]) - log2());
  log_weight += log1p(shape_stretch * inv_logit(z_theta[last]));
}
vector[n_auxiliary] auxiliary = exp(tail(theta, n_auxiliary));
log_weight += sum(tail(theta, n_auxiliary));

vector[n_cuts] cuts;
if (likelihood == CUMULATIVE) {
  cuts = centered_cuts(auxiliary, tally_value);
} else if (likelihood == NEGBINOMIAL) {
  cuts = tail(theta, 1);
}
real sigma = likelihood == NORMAL ? auxiliary[1] : 1;

// A 1, so that constant maps may have an offset; the fixed effects; each grouping's effects.
vector[1 + n_fixed + (collapsed ? 0 : n_effects)] x;
vector[n_sds] sds;
vector[sum(n_correlations)] correlations;
vector[n_moments] moments;
x[1] = 1;

if (n_groupings == 0) {
  x[2 : n_fixed + 1] = sigma * (fixed_scales * z_head);
  log_weight += n_fixed * log(sigma);
  if (collapsed) {
    moments = head_base[1] / square(sigma);
  }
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
  int levels_before = 0, sds_before = 0, pairs_before = 0, information_before = 0;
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

    vector[K] own_sds = segment(signed_sds, sds_before + 1, K);
    vector[C] own_partials = partials[pairs_before + 1 : pairs_before + C];
    array[C, 2] int pairs = correlated[pairs_before + 1 : pairs_before + C];
    matrix[K, K] root = covariance_root(own_sds, own_partials, pairs);
    for (c in 1 : C) {
      correlations[pairs_before + c] = dot_product(root[pairs[c, 1]], root[pairs[c, 2]])
                                       / abs(prod(own_sds[pairs[c]]));
    }
    matrix[K, K] precision = crossprod(invert_lower(root));
    matrix[K, K] relative_precision = variance * precision;
    matrix[K * K, P] scales = conditional_scales(information, information_before,
                                                 relative_precision, P);

    // The head: the fixed effects, with this grouping's effects integrated out.
    moments = (head_base[g]
               - times(head_update[g], values, indices, conditional_covariances(scales, K)))
              / variance;
    matrix[n_fixed, n_fixed] head_precision = to_matrix(moments[symmetric], n_fixed, n_fixed);
    matrix[n_fixed, n_fixed] head_root = cholesky_decompose(add_diag(head_precision,
                                                                     head_prior_precision));
    vector[n_fixed] head_pull = segment(moments, n_moments - n_fixed, n_fixed) + head_prior_pull;
    vector[n_fixed] unshifted = draw_head(head_root, head_pull,
                                          segment(z_head, (g - 1) * n_fixed + 1, n_fixed));
    x[2 : n_fixed + 1] = unshifted;
    log_weight += log_determinants(scales, segment(pattern_sizes, levels_before + 1, P), K)
                  + J * K * log_noise - sum(log(diagonal(head_root)))
                  - J * sum(log(abs(diagonal(root))));
    if (collapsed) {
      break;
    }

    // Where the shift undoes all that earlier groupings do to this one, the coupling omits both.
    vector[n_fixed] shifted = unshifted + times(head_shift[g], values, indices, head(x, known));
    if (coupling[g, 2] == known) {
      x[2 : n_fixed + 1] = shifted;
    }
    vector[J * K] pull = times(coupling[g], values, indices, head(x, coupling[g, 2]));
    x[2 : n_fixed + 1] = shifted;

    // The effects, given the head and the groupings before. Without `z` they are integrated out.
    int n_z = g == n_groupings && integrate_last ? 0 : J * K;
    vector[n_z] z;
    if (n_z) {
      z = segment(z_effects, known - n_fixed, n_z);
      if (likelihood == NORMAL || noise_weights[g, 1] < 1) {
        z *= sqrt(variance);
      }
    }
    array[J] int own_pattern = segment(pattern, levels_before + 1, J);
    matrix[K, J] level_effects = draw_effects(scales, own_pattern, pull, z, K);
    x[known + 1 : known + J * K] = to_vector(level_effects);
    known += J * K;
    log_weight -= 0.5 * sum_of_quadratics(level_effects, precision);

    // Only the last head is the model's. An earlier one is a spare variable, and any normalised
    // density for it leaves the posterior as it is.
    if (g < n_groupings) {
      log_weight -= 0.5 * dot_self(times(head_residual[g], values, indices, head(x, known)))
                    / variance + n_fixed * log_noise;
    }
    levels_before += J;
    sds_before += K;
    pairs_before += C;
    information_before += P * K * K;
  }
}
