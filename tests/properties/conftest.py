import os

from hypothesis import HealthCheck, settings

# A first example compiles, so no deadline would hold. For a longer hunt, set EXAMPLES=5000.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
