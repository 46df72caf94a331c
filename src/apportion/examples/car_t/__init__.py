"""CAR-T cells in one patient: a model of their phenotypes and the tumour, calibrated to blood counts."""
