"""A server's settings."""

import math
import os
from dataclasses import dataclass, field

from halluguard.detectors.remote import wire
from halluguard.detectors.remote.link import read_key, read_url
from halluguard.errors import InputError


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
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InputError(f"`{name}` must be a whole number, 1 or more.")
        if type(self.timeout) not in (int, float) or not 0 < self.timeout < math.inf:
            raise InputError("`timeout` must be a number of seconds above 0.")
