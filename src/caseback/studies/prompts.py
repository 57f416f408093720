"""The public home of `prompt_variables`, which a study's capture uses to record its prompts."""

from caseback.store.prompts import prompt_variables

__all__ = ["prompt_variables"]
