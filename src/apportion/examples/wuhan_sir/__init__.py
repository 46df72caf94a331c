"""The first weeks of COVID-19 in Wuhan: an SIR model, calibrated to 15 daily counts."""
