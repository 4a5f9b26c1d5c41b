# Writes general.jsonl: glmmTMB's and ordinal's fits of Student and probit models, a line each.
# With prestudy's Python on the path, in this folder:
#
#     Rscript make_general.R

suppressPackageStartupMessages({
  library(glmmTMB)
  library(ordinal)
})

spreads <- function(covariances) {
  values <- list()
  for (group in names(covariances)) {
    covariance <- covariances[[group]]
    terms <- gsub("[()]", "", rownames(covariance))
    values[paste0("sd_", group, "__", terms)] <- sqrt(diag(covariance))
    if (length(terms) == 2) {
      values[paste("cor", paste(c(group, terms), collapse = "__"), sep = "_")] <-
        cov2cor(covariance)[1, 2]
    }
  }
  values
}

with_glmmTMB <- function(formula, family, data) {
  is_student <- family == "student"
  fit <- glmmTMB(formula, data, if (is_student) t_family() else binomial(link = "probit"))
  stopifnot(fit$sdr$pdHess)
  others <- spreads(VarCorr(fit)$cond)
  if (is_student) others <- c(others, sigma = sigma(fit), nu = unname(family_params(fit)))
  list(fit = fit, table = coef(summary(fit))$cond, others = others, package = "glmmTMB")
}

with_ordinal <- function(formula, data) {
  data$y <- ordered(data$y)
  if (is.null(reformulas::findbars(formula))) {
    fit <- clm(formula, data = data, link = "probit")
    others <- list()
  } else {
    fit <- clmm(formula, data = data, link = "probit")
    others <- spreads(VarCorr(fit))
  }
  list(fit = fit, table = coef(summary(fit)), others = others, package = "ordinal")
}

answer <- function(file) {
  spec <- jsonlite::read_json(file)
  data <- read.csv(sub("json$", "csv", file))
  for (name in c("site", "person", "item", "arm")) data[[name]] <- factor(data[[name]])
  text <- sub("y | trials(trials)", "cbind(y, trials - y)", spec$model$formula, fixed = TRUE)
  found <- if (spec$model$family == "cumulative") {
    with_ordinal(as.formula(text), data)
  } else {
    with_glmmTMB(as.formula(text), spec$model$family, data)
  }
  list(
    spec = spec,
    made_by = paste(found$package, packageVersion(found$package)),
    response_sum = sum(data$y),
    log_likelihood = as.numeric(logLik(found$fit)),
    estimate = unname(found$table[, 1]),
    se = unname(found$table[, 2]),
    others = if (length(found$others)) found$others else setNames(list(), character())
  )
}

folder <- tempfile()
dir.create(folder)
stopifnot(system2("python", c("simulate_general.py", folder)) == 0)
answers <- lapply(list.files(folder, "json$", full.names = TRUE), answer)
writeLines(sapply(answers, jsonlite::toJSON, auto_unbox = TRUE, digits = 12), "general.jsonl")
