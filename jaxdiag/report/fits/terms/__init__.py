"""Choose the prior and likelihood terms to scale, and sum them."""
