"""A sparse directed model: each input is normal given a few parents, with a curved mean and spread."""
