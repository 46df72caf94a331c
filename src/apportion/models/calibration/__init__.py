"""From priors, a model and observations to posterior draws."""
