"""Routes about the service itself."""

from fastapi import APIRouter, Request

from foldry_app.service import TheCaller
from foldry_schemas.options import Device
from foldry_schemas.problem import ServiceError
from foldry_schemas.rules import RuleInfo
from foldry_schemas.worker import WorkerInfo

router = APIRouter(tags=["service"])


@router.get("/v1/passes")
def list_passes(caller: TheCaller) -> list[RuleInfo]:
    """The rules and families that the options `passes` and `skip` can name."""
    rules = caller.store.catalog.get()
    if rules is None:
        raise ServiceError("unavailable", "No worker has run yet; start one with `foldry worker`.")
    return rules


@router.get("/v1/workers")
def list_workers(caller: TheCaller) -> list[WorkerInfo]:
    """The workers that are alive, oldest first."""
    return [worker.info for worker in caller.store.roster.present()]


@router.get("/v1/queue")
def get_queue(caller: TheCaller) -> dict[Device, int]:
    """How many jobs wait for each device."""
    return caller.store.line.lengths()


@router.get("/healthz")
def check_health(request: Request) -> dict[str, str]:
    """Answers 200 while the service can take jobs, and 503 while Redis is away."""
    request.app.state.store.redis.ping()
    return {"status": "ok"}
