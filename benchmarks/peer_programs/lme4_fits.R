# Fit each data set in a folder with the R function that the ml engine stands for.
# Rscript lme4_fits.R FOLDER [tight]: reads FOLDER/*.json and .csv, and writes FOLDER/*.out.
suppressMessages({
  library(lmerTest)
  library(jsonlite)
})
arguments <- commandArgs(TRUE)
tight <- length(arguments) > 1

fit_one <- function(described, data) {
  text <- sub("^(\\w+) *\\| *trials\\((\\w+)\\)", "cbind(\\1, \\2 - \\1)", described$formula)
  if (described$family == "lognormal") text <- sub("^(\\w+)", "log(\\1)", text)
  formula <- as.formula(text)
  mixed <- grepl("|", text, fixed = TRUE)
  # glmer's default tolerance leaves its likelihood off in the second decimal.
  control <- if (tight) glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12) else glmerControl()
  counts <- function(family) {
    if (mixed) glmer(formula, data, family, control = control) else glm(formula, family, data)
  }
  switch(described$family,
    gaussian = ,
    lognormal = if (mixed) lmer(formula, data) else lm(formula, data),
    bernoulli = ,
    binomial = counts(binomial),
    poisson = counts(poisson),
    negbinomial = if (mixed) {
      glmer.nb(formula, data, control = control)
    } else {
      MASS::glm.nb(formula, data)
    },
    cumulative = {
      data[[all.vars(formula)[1]]] <- ordered(data[[all.vars(formula)[1]]])
      if (mixed) ordinal::clmm(formula, data) else ordinal::clm(formula, data = data)
    }
  )
}

for (file in Sys.glob(file.path(arguments[1], "*.json"))) {
  described <- fromJSON(file)
  data <- read.csv(sub("json$", "csv", file))
  for (name in names(described$factors)) {
    factor <- described$factors[[name]]
    data[[name]] <- factor(data[[name]], factor$levels)
    size <- length(factor$levels)
    if (factor$coding == "centered") {
      contrasts(data[[name]]) <- contr.treatment(factor$levels) - 1 / size
    }
  }
  for (name in described$groups) data[[name]] <- factor(data[[name]])
  start <- sum(proc.time()[1:2])
  result <- tryCatch(suppressMessages(suppressWarnings({
    fit <- fit_one(described, data)
    table <- coef(summary(fit))
    list(
      seconds = sum(proc.time()[1:2]) - start,
      log_likelihood = as.numeric(logLik(fit)),
      estimate = I(table[, 1]),
      se = I(table[, 2]),
      p = I(table[, ncol(table)]),
      df = I(if ("df" %in% colnames(table)) table[, "df"] else rep(NA, nrow(table)))
    )
  })), error = function(error) list(error = conditionMessage(error)))
  write_json(result, sub("json$", "out", file), auto_unbox = TRUE, digits = NA, na = "null")
}
