"""How to make a fault model, which is a small variation on the oracle, and the models that serve every family."""
