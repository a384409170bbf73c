"""What all of Foldry's documents have in common."""

from pydantic import BaseModel, ConfigDict


class Document(BaseModel):
    """A JSON document whose attribute docstrings become its schema's descriptions."""

    # Deferred, so that a command pays only for the documents that it uses.
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)
