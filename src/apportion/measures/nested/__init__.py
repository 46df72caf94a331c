"""Nested simulation at the level of arrays: sets of individuals, each under one draw of the population values."""
