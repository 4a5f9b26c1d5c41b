# Stores R's model matrices, and brms's names and default priors, for test_against_r.py.
# Needs brms and jsonlite. From this folder: Rscript make_reference.R

suppressMessages(library(brms))
set.seed(1)
n <- 24
shuffled <- function(levels) factor(sample(rep_len(levels, n)), levels)
data <- data.frame(
  a = shuffled(c("pre", "post")),
  b = shuffled(c("low", "mid", "high")),
  c = shuffled(c("no", "yes")),
  odd = shuffled(c("plain", "two words", "18-25", "a+b (c)", "x/y*z", "p=1,q^2")),
  marks = shuffled(c("none", "50%", "<5", "größer", "it's [a]?", "$1.5_k")),
  g = shuffled(paste0("g", 1:4)),
  h = shuffled(paste0("h", 1:3)),
  x = round(rnorm(n), 1),
  z = sample(-3:3, n, TRUE),
  exposure = sample(1:9, n, TRUE),
  size = sample(8:12, n, TRUE),
  y = round(rnorm(n, 50, 12), 1),
  hit = rbinom(n, 1, 0.5),
  count = c(0, 0, rpois(n - 2, 3)),
  wide = round(exp(rnorm(n, 4, 4))),
  rating = sample(rep_len(1:4, n))
)

case <- function(formula, family = "gaussian", ...) {
  list(formula = formula, family = family, codings = list(...))
}
cases <- c(
  lapply(c(
    "y ~ 1", "y ~ x + a", "y ~ a * b", "y ~ b * x * a", "y ~ a:b + x + b + a", "y ~ a / b",
    "y ~ a / b / x", "y ~ (a + c) / x", "y ~ 0 + b", "y ~ a * b - 1", "y ~ -1 + x + b + a",
    "y ~ 0 + a:b", "y ~ 0 + x:a + b", "y ~ 0 + x + x:b", "y ~ 0 + x:b + z:a", "y ~ a:b",
    "y ~ x:b", "y ~ a + a:b:c", "y ~ a:b + b:c", "y ~ x:a + a:b", "y ~ (a + b + c)^2",
    "y ~ (a + x + c + z)^3", "y ~ (a + x):(c + z)", "y ~ (a + x) * (c + z)",
    "y ~ a * b * c - a:b:c", "y ~ a * b - a", "y ~ 0 + Intercept + b * x", "y ~ odd",
    "y ~ marks", "y ~ x + (1 | g)", "y ~ x + (1 + x + b | g)", "y ~ a + (x + a || g)",
    "y ~ 1 + (0 + b | g)", "y ~ 1 + (1 | g) + (0 + x | g)", "y ~ x + (x | h) + (a * x | g)",
    "y ~ 1 + (1 | g / h)", "y ~ 1 + (x | h / g)", "y ~ 1 + (1 | h:g)", "y ~ x + offset(z)",
    "y ~ 1 + (a:x + x + a | g)", "y ~ 1 + (x:a + a || g)", "y ~ 1 + (0 + b || g)",
    "y ~ 0 + x:a + c:a + c", "y ~ a * c * b", "y ~ a + x - (x - c)"
  ), case),
  list(
    case("y ~ a * b", a = "sum", b = "sum"),
    case("y ~ a * b + (b | g)", a = "centered", b = "centered"),
    case("y ~ a / b", a = "centered", b = "sum"),
    case("y ~ 0 + a * b", a = "sum", b = "sum"),
    case("hit ~ a + (a | g)", "bernoulli"),
    case("hit ~ a + offset(exposure)", "bernoulli"),
    case("count | trials(size) ~ x + (1 | g)", "binomial"),
    case("count | trials(20) ~ x + offset(log(exposure))", "binomial"),
    case("y ~ a + (1 | g)", "lognormal"),
    case("exposure ~ a + offset(x)", "lognormal"),
    case("count ~ a + offset(log(exposure)) + (1 | g)", "poisson"),
    case("wide ~ a + (1 | g)", "poisson"),
    case("wide ~ x + (1 | g)", "negbinomial"),
    case("rating ~ b + x + (1 | g)", "cumulative"),
    case("rating ~ x + offset(exposure)", "cumulative")
  )
)

with_codings <- function(data, codings) {
  for (name in names(codings)) {
    levels <- levels(data[[name]])
    contrasts(data[[name]]) <- switch(codings[[name]],
      sum = contr.sum(length(levels)),
      centered = contr.treatment(levels) - 1 / length(levels)
    )
  }
  data
}

by_column <- function(matrix) lapply(seq_len(ncol(matrix)), function(j) unname(matrix[, j]))

describe <- function(case) {
  coded <- with_codings(data, case$codings)
  formula <- as.formula(case$formula)
  family <- brmsfamily(case$family)
  stan <- make_standata(formula, coded, family)
  priors <- as.data.frame(default_prior(formula, coded, family))
  # An empty model has the fit's parameter names and group terms, and needs no compiler.
  terms <- brm(formula, coded, family, empty = TRUE)$ranef
  # brms expands the fixed terms before it calls model.matrix, which can reorder an interaction.
  fixed <- update(reformulas::nobars(formula[-2]), ~.)
  if ("Intercept" %in% all.vars(fixed)) fixed <- update(fixed, ~ . - Intercept + 1)
  matrix <- model.matrix(fixed, coded)
  stopifnot(all(stan$X == matrix[, tail(seq_len(ncol(matrix)), ncol(stan$X))]))
  c(case, list(
    matrix = by_column(matrix),
    names = I(colnames(stan$X)),
    offset = if (!is.null(stan$offsets)) as.vector(stan$offsets),
    varying = lapply(seq_len(nrow(terms)), function(i) list(
      group = terms$group[i], coef = terms$coef[i], block = terms$id[i], cor = terms$cor[i],
      values = as.vector(stan[[paste0("Z_", terms$id[i], "_", terms$cn[i])]]),
      levels = attr(terms, "levels")[[terms$group[i]]][stan[[paste0("J_", terms$id[i])]]]
    )),
    priors = unname(as.matrix(priors[c("class", "group", "coef", "prior")]))
  ))
}

json <- function(value) jsonlite::toJSON(value, auto_unbox = TRUE, digits = 8, null = "null")
about <- list(
  versions = list(R = as.character(getRversion()), brms = as.character(packageVersion("brms"))),
  data = as.list(data),
  levels = lapply(Filter(is.factor, data), levels)
)
writeLines(c(json(about), sapply(lapply(cases, describe), json)), "reference.jsonl")
