"""Tumour growth and cachexia in treated mice: a dynamic energy budget model with correlated parameters."""
