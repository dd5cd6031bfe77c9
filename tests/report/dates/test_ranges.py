import pytest

from jaxdiag.chronology import Interval
from jaxdiag.report.dates.ranges import range_lines


@pytest.mark.parametrize(("held", "shown"), [(0.6827, ""), (0.682, ""), (0.9545, ""), (0.746, " (74.6%)")])
def test_a_lone_range_gives_its_probability_if_that_is_not_its_level(held, shown):
    assert range_lines([Interval(1000.5, 1050.5, held, False, False)], bp=False) == [f"AD 1000–1050{shown}"]
