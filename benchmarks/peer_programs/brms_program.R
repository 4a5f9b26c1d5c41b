# Writes brms's own Stan program and data for one model: Rscript brms_program.R FOLDER
# The folder holds data.csv and model.json, and gains model.stan and data.json.
suppressMessages(library(brms))
folder <- commandArgs(trailingOnly = TRUE)[1]
model <- jsonlite::read_json(file.path(folder, "model.json"), simplifyVector = TRUE)
data <- read.csv(file.path(folder, "data.csv"), check.names = FALSE)
for (name in names(model$factors)) {
  spec <- model$factors[[name]]
  data[[name]] <- factor(data[[name]], levels = spec$levels)
  k <- length(spec$levels)
  if (spec$coding == "sum") contrasts(data[[name]]) <- contr.sum(k)
  if (spec$coding == "centered") contrasts(data[[name]]) <- contr.treatment(spec$levels) - 1 / k
}
priors <- empty_prior()
for (class in names(model$priors)) priors <- priors + set_prior(model$priors[[class]], class = class)
arguments <- list(as.formula(model$formula), data, family = brmsfamily(model$family), prior = priors)
writeLines(do.call(make_stancode, arguments), file.path(folder, "model.stan"))

# A length-one array stays an array in JSON; any other single number is a scalar.
stan_data <- lapply(unclass(do.call(make_standata, arguments)), function(value) {
  if (is.null(dim(value)) && length(value) == 1) jsonlite::unbox(value) else value
})
jsonlite::write_json(stan_data, file.path(folder, "data.json"), digits = NA)
