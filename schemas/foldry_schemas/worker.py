"""A worker, as it announces itself."""

from datetime import datetime

from foldry_schemas.report import Host


class WorkerInfo(Host):
    """A process that takes the jobs for one device."""

    id: str
    host: str
    foldry_version: str
    started_at: datetime
    busy: bool = False
    draining: bool = False
    """Whether it will stop once its job has ended."""
