"""The rules that an engine offers."""

from foldry_schemas.base import Document


class RuleInfo(Document):
    """A rewrite rule, as `passes` and `skip` name it."""

    name: str
    family: str
    summary: str
    default: bool
    """Whether it runs without being asked for."""
