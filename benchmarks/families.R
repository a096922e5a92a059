# Prints the seconds and log likelihood of one gamlss fit. Run by families.py.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(gamlss))
frame <- read.csv(arguments[2])
shape <- if (arguments[1] == "TF") ~1 else ~x
fit <- function() {
  gamlss(y ~ x, sigma.formula = ~z, nu.formula = shape, family = arguments[1], data = frame,
         n.cyc = 200, trace = FALSE)
}
seconds <- replicate(5, system.time(fit())[["elapsed"]])
cat(median(seconds), format(as.numeric(logLik(fit())), digits = 12), "\n")
