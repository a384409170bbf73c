"""What a small job costs on an idle service."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from benchmarks.service.figures import Row, median_seconds, milliseconds
from benchmarks.service.jobs import OPTIONS, SmallModels, post_form, upload
from benchmarks.service.running import Service


def overhead(service: Service) -> Iterator[Row]:
    service.add_worker()
    http, models = service.http, SmallModels(service.folder)
    optimize, numbers = partial(post_form, http, "/v1/optimize"), count()
    here = median_seconds(models.optimize_here)
    served = median_seconds(lambda: optimize(models.model(next(numbers))))
    yield Row("A small job in a warm process", milliseconds(here))
    yield Row("What the service adds to it", milliseconds(served - here), "under 150 ms")

    known = models.model(0)
    order = {"model": upload(http, known), "options": OPTIONS}
    by_hash = median_seconds(lambda: http.post("/v1/optimize", json=order))
    yield Row("A cached job, by hash", milliseconds(by_hash), "under 100 ms")
    by_form = median_seconds(lambda: optimize(known))
    yield Row("A cached job, by form", milliseconds(by_form), "under 100 ms")
