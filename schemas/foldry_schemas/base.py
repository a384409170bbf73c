"""What all of Foldry's documents have in common."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict
from pydantic_core import ErrorDetails


class Document(BaseModel):
    """A JSON document whose attribute docstrings become its schema's descriptions."""

    # Deferred, so that a command pays only for the documents that it uses.
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


def in_sentences(mistakes: Iterable[ErrorDetails], whole: str = "The whole") -> str:
    """What is wrong with a document, field by field. `whole` names the document itself."""
    return " ".join(
        f"{'.'.join(map(str, mistake['loc'])) or whole}: "
        f"{mistake['msg'].removeprefix('Value error, ')}."
        for mistake in mistakes
    )
