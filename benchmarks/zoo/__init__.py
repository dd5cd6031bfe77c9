"""Models that people fit, on synthetic data, each sound and with a planted fault."""
