"""Takes an order from a request: JSON that names stored files, or a form that brings them."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Header, Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from foldry_app import form
from foldry_app.bodies import receive_json
from foldry_app.multipart import Part, receive_parts
from foldry_app.service import Caller
from foldry_schemas.order import BatchOrder, Order, parse
from foldry_store.files import Lease

_Order = TypeVar("_Order", Order, BatchOrder)
_T = TypeVar("_T")

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Repeating a request with the same key gives what the first one made.",
    ),
]


@dataclass(frozen=True)
class Ordering(Generic[_Order]):
    kind: type[_Order]
    read_form: Callable[[list[Part]], _Order]
    parts: Mapping[str, Any]

    async def take(
        self, request: Request, caller: Caller, accept: Callable[[Lease, _Order], _T]
    ) -> _T:
        """If anything fails, nothing of the request is left behind."""
        store = caller.store

        def accept_json(text: bytes) -> _T:
            with store.files.lease(caller.owner) as lease:
                return accept(lease, parse(self.kind, text.removeprefix(codecs.BOM_UTF8)))

        def accept_form(parts: list[Part]) -> _T:
            order, paths = self.read_form(parts), {p.file.sha256: p.file.path for p in parts}
            with store.files.lease(caller.owner) as lease:
                for sha256 in {file.sha256 for file in order.files}:
                    lease.add(sha256, paths[sha256])
                return accept(lease, order)

        if request.headers.get("content-type", "").lower().startswith("application/json"):
            return await run_in_threadpool(accept_json, await receive_json(request))
        async with contextmanager_in_threadpool(store.scratch.folder()) as folder:
            return await run_in_threadpool(accept_form, await receive_parts(request, store, folder))

    @property
    def openapi(self) -> dict[str, Any]:
        content = {
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["model"], "properties": self.parts},
                "encoding": {"options": {"contentType": "application/json"}},
            },
            "application/json": {"schema": {"$ref": f"#/components/schemas/{self.kind.__name__}"}},
        }
        return {"requestBody": {"required": True, "content": content}}


JOB = Ordering(Order, form.read_order, form.JOB_PARTS)
BATCH = Ordering(BatchOrder, form.read_batch, form.BATCH_PARTS)
