"""Waiting for another thread or process. No test asserts how long anything takes."""

import asyncio
import time

PATIENCE = 120  # seconds; it only keeps a broken test from hanging


def until(condition):
    """For what sets no event."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


async def auntil(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)
