"""What a user's kinds of prompt must look like."""

from caseback.studies.lens.design import PromptKind

TABLES = {"kinds": dict[str, PromptKind]}
