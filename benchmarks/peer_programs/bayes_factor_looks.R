# Prints BayesFactor's CPU seconds for one one-sided look: Rscript bayes_factor_looks.R TEST
suppressMessages(library(BayesFactor))
test <- commandArgs(TRUE)[1]
set.seed(1)
look <- function(n) {
  x <- rnorm(n)
  y <- 0.2 * x + rnorm(n, 0.3)
  t <- rnorm(1, 0.3 * sqrt(n / 2))
  switch(test,
    t_between = function() ttest.tstat(t, n, n, nullInterval = c(0, Inf), simple = TRUE),
    t_paired = function() ttest.tstat(t, n, nullInterval = c(0, Inf), simple = TRUE),
    correlation = function() correlationBF(x, y, nullInterval = c(0, 1))
  )
}
looks <- lapply(rep(seq(20, 300, 10), 10), look)
invisible(suppressMessages(looks[[1]]()))
cat(sum(system.time(for (one in looks) suppressMessages(one()))[1:2]) / length(looks))
