"""Puts the routes together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from foldry_app import about, jobs, problems
from foldry_app.origins import RefuseForeignOrigins
from foldry_app.service import Service


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def listen_for_changes(_: FastAPI) -> AsyncIterator[None]:
        listener = asyncio.create_task(service.changes.listen())
        yield
        listener.cancel()
        await asyncio.wait([listener])

    app = FastAPI(
        title="Foldry",
        summary="Send a model; get back one that is checked, measured and no slower.",
        description=f"An upload may hold up to {service.settings.max_upload.human_readable()}.",
        version=version("foldry"),
        lifespan=listen_for_changes,
        responses=problems.OPENAPI,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.add_middleware(RefuseForeignOrigins, service.settings.allowed_hosts)
    problems.install(app)
    app.include_router(jobs.router)
    app.include_router(about.router)
    app.add_api_route("/", lambda: RedirectResponse("/docs"), include_in_schema=False)
    return app
