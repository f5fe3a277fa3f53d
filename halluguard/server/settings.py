"""A server's settings."""

import os
from dataclasses import dataclass, field

from halluguard.detectors.remote import wire
from halluguard.detectors.remote.link import read_key, read_url
from halluguard.errors import InputError
from halluguard.models.generators.settings import require_count, require_timeout


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    upstream: str | None = None  # the base URL of the OpenAI-compatible API that is guarded
    token: str | None = field(default=None, repr=False)  # that clients must show
    upstream_key: str | None = field(default=None, repr=False)  # sent in place of each client's
    queue: int = 64  # checks that may wait for a thread
    max_open: int = 1000  # requests to the upstream at one time
    timeout: float = 600.0  # seconds that a request may go without progress
    max_bytes: int = wire.MAX_REQUEST_BYTES

    def __post_init__(self) -> None:
        for name, variable in (("token", wire.TOKEN_VARIABLE), ("upstream_key", "HALLUGUARD_UPSTREAM_KEY")):
            object.__setattr__(self, name, read_key(name, getattr(self, name) or os.getenv(variable)))
        if self.upstream is not None:
            read_url(self.upstream, "upstream", "https://api.openai.com/v1")
            if self.upstream_key and not self.token:
                raise InputError(
                    f"Any program here could spend the upstream's key. Set {wire.TOKEN_VARIABLE}."
                )
        for name in ("queue", "max_open", "max_bytes"):
            require_count(name, getattr(self, name))
        require_timeout(self.timeout)
