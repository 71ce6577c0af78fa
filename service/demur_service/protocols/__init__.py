"""The ways in which an item may arrive. Each ends in the same `Predictor`."""
