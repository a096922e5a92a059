# Prints the seconds, delay and threshold of one R peer. Run by against_r.py.
arguments <- commandArgs(trailingOnly = TRUE)
y <- read.csv(arguments[2])$y

if (arguments[1] == "gamlss") {
  suppressMessages(library(gamlss))
  rows <- 4:length(y)
  frame <- data.frame(y = y[rows], l1 = log(y[rows - 1]), l2 = log(y[rows - 2]))
  fit <- function(part) {
    logLik(gamlss(y ~ l1 + l2, sigma.formula = ~l1, family = GA, data = part, trace = FALSE))
  }
  best <- c(-Inf, NA, NA)
  seconds <- system.time(for (delay in 1:3) {
    tau <- y[rows - delay]
    least <- ceiling(0.15 * length(rows))
    for (r in sort(tau)[least:(length(rows) - least)]) {
      value <- fit(frame[tau <= r, ]) + fit(frame[tau > r, ])
      if (value > best[1]) best <- c(value, delay, r)
    }
  })[["elapsed"]]
  cat(seconds, best[2], best[3], "\n")
} else {
  suppressMessages(library(tsDyn))
  seconds <- system.time(capture.output(fit <- setar(y, m = 3, mL = 2, mH = 2, thDelay = 0:2)))
  cat(seconds[["elapsed"]], fit$model.specific$thDelay + 1, getTh(fit), "\n")
}
