"""Intravenous mavoglurant: a 16-compartment physiological model, with uncertainty and variability kept apart."""
