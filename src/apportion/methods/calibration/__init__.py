"""Fitting a model to observations, for a posterior to analyse."""
