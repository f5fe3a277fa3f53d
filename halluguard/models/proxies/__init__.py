"""Proxies: causal models that read what another model wrote, and say how likely they find it."""

from halluguard.models.proxies.base import Proxy, Segment
from halluguard.models.proxies.local import LocalProxy
from halluguard.models.proxies.vllm import VLLMProxy

__all__ = ["LocalProxy", "Proxy", "Segment", "VLLMProxy"]
