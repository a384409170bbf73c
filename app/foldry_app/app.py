"""Puts the routes together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from foldry_app import about, batches, files, jobs, metrics, problems
from foldry_app.access import Gate
from foldry_app.dashboard import routes as dashboard
from foldry_schemas.order import BatchOrder
from foldry_store.changes import Changes
from foldry_store.store import Store


class _App(FastAPI):
    @cache  # noqa: B019
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see, since bodies and keys are read without it."""
        document = super().openapi()
        order = BatchOrder.model_json_schema(ref_template="#/components/schemas/{model}")
        components = document["components"]
        components["schemas"] = {**order.pop("$defs"), "BatchOrder": order, **components["schemas"]}
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document


def create_app(store: Store, changes: Changes) -> FastAPI:
    @asynccontextmanager
    async def listen_for_changes(_: FastAPI) -> AsyncIterator[None]:
        listener = asyncio.create_task(changes.listen())
        yield
        listener.cancel()
        await asyncio.wait([listener])

    app = _App(
        title="Foldry",
        summary="Send a model; get back one that is checked, measured and no slower.",
        description=f"An upload may hold up to {store.settings.max_upload.human_readable()}.",
        version=version("foldry"),
        lifespan=listen_for_changes,
        responses=problems.OPENAPI,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store, app.state.changes = store, changes
    app.add_middleware(Gate, store.settings)
    problems.install(app)
    for routes in (jobs, batches, files, about):
        app.include_router(routes.router)
    metrics.install(app, store)
    dashboard.install(app)
    return app
