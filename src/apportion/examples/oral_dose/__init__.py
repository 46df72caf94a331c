"""One oral dose of a drug, in a one-compartment model fitted to simulated concentrations."""
