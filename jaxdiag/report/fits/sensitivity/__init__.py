"""Is the prior driving the answer?"""
