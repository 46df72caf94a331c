"""Shapley effects and Sobol' indices of dependent inputs."""
