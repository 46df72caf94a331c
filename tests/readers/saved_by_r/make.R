# Writes the files beside it: two chains of three draws of `a` and `b[1]`, as R's packages hold them.
values <- matrix(c(1:6 + 0.5, (1:6)^2), 6, dimnames = list(NULL, c("a", "b[1]")))
chains <- coda::mcmc.list(coda::mcmc(values[1:3, ]), coda::mcmc(values[4:6, ]))
saveRDS(values, "matrix.rds")
saveRDS(chains, "mcmc_list.rds", compress = "xz")
for (form in c("df", "array", "matrix", "list")) {
  saveRDS(getExportedValue("posterior", paste0("as_draws_", form))(chains), paste0("draws_", form, ".rds"))
}
saveRDS(list(a = values[, 1], b = values[, 2, drop = FALSE] + 0), "extract.rds")
saveRDS(lm(a ~ ., data.frame(values)), "fit.rds")
draws <- data.frame(values, arm = factor(c("low", "high")), on = c(TRUE, FALSE), check.names = FALSE)
seed <- 1
model <- function(x) x
save(draws, seed, model, file = "one.RData")
save(draws, values, file = "two.RData")
