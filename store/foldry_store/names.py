"""Names that Foldry makes up."""

import hashlib
import json
import secrets
import time

ID_PATTERN = "^[0-9a-f]{32}$"


def new_id() -> str:
    """Ids sort by age, so that an id can be a list's cursor."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
