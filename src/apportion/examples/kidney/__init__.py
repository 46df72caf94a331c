"""The value of information for a choice between treatments, in a Markov cohort model."""
