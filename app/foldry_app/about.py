"""Routes about the service itself."""

from fastapi import APIRouter

from foldry_app.service import TheService
from foldry_schemas.problem import ServiceError
from foldry_schemas.rules import RuleInfo

router = APIRouter(tags=["service"])


@router.get("/v1/passes")
def list_passes(service: TheService) -> list[RuleInfo]:
    """The rules and families that the options `passes` and `skip` can name."""
    rules = service.store.catalog.get()
    if rules is None:
        raise ServiceError("unavailable", "No worker has run yet; start one with `foldry worker`.")
    return rules


@router.get("/healthz")
def check_health(service: TheService) -> dict[str, str]:
    """Answers 200 while the service can take jobs, and 503 while Redis is away."""
    service.store.redis.ping()
    return {"status": "ok"}
