// From the sampler's coordinates to the model's parameters. Defines `x`, `sds`, `correlations`,
// `auxiliary`, `cuts`, and `log_weight`: the Jacobian, plus the log densities of the correlations,
// the group effects and the spare heads.
vector[size(theta_center)] theta = fma(theta_scale, z_theta, theta_center);

// An SD has a sign here, which the model cannot see. That leaves no wall and no long tail at 0.
vector[sum(n_columns)] signed_sds = sd_unit .* sinh(head(theta, sum(n_columns)));
vector[sum(n_columns)] sds = abs(signed_sds);
vector[sum(n_correlations)] correlations = tanh(theta[size(sds) + 1 : size(theta) - n_auxiliary]);
vector[n_auxiliary] auxiliary = exp(tail(theta, n_auxiliary));
real log_weight = sum(log(cosh(head(theta, sum(n_columns))))) + sum(tail(theta, n_auxiliary))
                  + dot_product(correlation_shape, log1m(square(correlations)));

vector[n_cuts] cuts;
if (likelihood == CUMULATIVE) {
  cuts = centered_cuts(auxiliary, tally_value);
} else if (likelihood == NEGBINOMIAL) {
  cuts = tail(theta, 1);
}
real noise = likelihood == NORMAL ? auxiliary[1] : 1;
real log_noise = log(noise);

// A 1, so that constant maps may have an offset; the fixed effects; each grouping's effects.
vector[1 + n_fixed + n_effects] x;
x[1] = 1;
x[2 : n_fixed + 1] = zeros_vector(n_fixed);
{
  int known = 1 + n_fixed;
  int levels_before = 0, columns_before = 0, correlations_before = 0, information_before = 0;
  for (g in 1 : n_groupings) {
    int J = n_levels[g], K = n_columns[g], P = n_patterns[g], C = n_correlations[g];

    vector[K] own_sds = signed_sds[columns_before + 1 : columns_before + K];
    vector[C] partial = correlations[correlations_before + 1 : correlations_before + C];
    array[C, 2] int pairs = correlated[correlations_before + 1 : correlations_before + C];
    matrix[K, K] root = covariance_root(own_sds, partial, pairs);
    for (c in 1 : C) {
      correlations[correlations_before + c] = dot_product(root[pairs[c, 1]], root[pairs[c, 2]])
                                              / abs(prod(own_sds[pairs[c]]));
    }
    matrix[K, K] precision = crossprod(invert_lower(root));
    matrix[K, K] relative_precision = square(noise) * precision;
    matrix[K * K, P] scales = conditional_scales(information, information_before,
                                                 relative_precision, P);

    // The head: the fixed effects, with this grouping's effects integrated out.
    vector[size(head_base[g])] moments = head_base[g] - times(head_update[g], values, indices,
                                                              conditional_covariances(scales, K));
    if (likelihood == NORMAL) {
      moments /= square(noise);
    }
    matrix[n_fixed, n_fixed] head_precision = to_matrix(moments[symmetric], n_fixed, n_fixed);
    matrix[n_fixed, n_fixed] head_root = cholesky_decompose(add_diag(head_precision,
                                                                     head_prior_precision));
    vector[n_fixed] z_own_head = head_scale * segment(z_head, (g - 1) * n_fixed + 1, n_fixed);
    vector[n_fixed] unshifted = draw_head(head_root, tail(moments, n_fixed), z_own_head);
    vector[n_fixed] shifted = unshifted + times(head_shift[g], values, indices, head(x, known));
    log_weight -= sum(log(diagonal(head_root)));

    // The effects, given the head and the groupings before. At z = 0 they are integrated out.
    int n_z = g == n_groupings && integrate_last ? 0 : J * K;
    vector[n_z] z;
    if (n_z) {
      z = segment(z_effects, known - n_fixed, n_z);
      if (likelihood == NORMAL) {
        z *= noise;
      }
    }
    array[J] int own_pattern = pattern[levels_before + 1 : levels_before + J];
    // Where the shift undoes all that earlier groupings do to this one, the coupling omits both.
    x[2 : n_fixed + 1] = coupling[g, 2] < known ? unshifted : shifted;
    vector[J * K] pull = times(coupling[g], values, indices, head(x, coupling[g, 2]));
    x[2 : n_fixed + 1] = shifted;
    matrix[K, J] level_effects = draw_effects(scales, own_pattern, pull, z, K);
    x[known + 1 : known + J * K] = to_vector(level_effects);
    known += J * K;
    log_weight += J * K * log_noise
                  + log_determinants(scales, pattern_sizes[levels_before + 1 : levels_before + P], K)
                  - J * sum(log(abs(diagonal(root))))
                  - 0.5 * sum(precision .* tcrossprod(level_effects));

    // Only the last head is the model's. An earlier one is a spare variable, and any normalised
    // density for it leaves the posterior as it is.
    if (g < n_groupings) {
      log_weight -= 0.5 * dot_self(times(head_residual[g], values, indices, head(x, known)))
                    / square(noise) + n_fixed * log_noise;
    }
    levels_before += J;
    columns_before += K;
    correlations_before += C;
    information_before += P * K * K;
  }
}
