"""What the dependence between inputs does to an output."""
