"""Examples that ship with the package. Their sources are in SOURCES.md, beside them."""

from pathlib import Path

EIGHT_SCHOOLS = Path(__file__).with_name("eight_schools.nc")
"""A NumPyro fit of the non-centred eight schools, with its log prior and log likelihood."""
