"""The Python client of a Foldry server."""

from foldry_cli.client.api import Client
from foldry_cli.models import Model
from foldry_schemas.problem import ServiceError

__all__ = ["Client", "Model", "ServiceError"]
