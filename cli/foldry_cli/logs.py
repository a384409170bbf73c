"""The service's log: a line for each event, on standard error, with its facts as fields."""

import logging

import structlog
from structlog.typing import Processor


def configure_logs(format: str) -> None:
    stdlib, processors = structlog.stdlib, structlog.processors
    render: Processor = (
        processors.JSONRenderer()
        if format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=False, exception_formatter=structlog.dev.plain_traceback, pad_event_to=16
        )
    )
    formatter = stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            stdlib.add_log_level,
            stdlib.ExtraAdder(),
            processors.TimeStamper("iso"),
        ],
        processors=[
            stdlib.ProcessorFormatter.remove_processors_meta,
            processors.format_exc_info,
            render,
        ],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    for name in ("foldry_cli", "foldry_store", "foldry_workers"):
        logging.getLogger(name).setLevel(logging.INFO)
    # The caller is told what was wrong with a form; it is no news for the operator.
    logging.getLogger("python_multipart").setLevel(logging.ERROR)
