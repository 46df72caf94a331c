"""What every method shares: the loop that runs a model, and the checks on what goes in and comes out."""
