"""What a user's kinds of prompt must look like."""

from caseback.studies.lens.design import Kind

TABLES = {"kinds": dict[str, Kind]}
