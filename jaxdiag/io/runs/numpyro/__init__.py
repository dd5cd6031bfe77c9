"""NumPyro's models. No other folder imports NumPyro."""
