"""The same examples on every run. PROPERTY_EXAMPLES=N searches further, from a random seed."""

import os

from hypothesis import HealthCheck, settings

_EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", "0"))

settings.register_profile(
    "properties",
    max_examples=_EXAMPLES or 100,
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("properties")
