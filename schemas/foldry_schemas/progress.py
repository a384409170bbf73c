"""What a running job says about itself."""

from typing import Literal

from foldry_schemas.base import Document

Stage = Literal["read", "rewrite", "check", "measure", "write"]


class Progress(Document):
    """The stage that a job has reached."""

    stage: Stage
    message: str
