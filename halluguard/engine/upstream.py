"""Reading a model's stream ahead of the guard, so that the model writes on while a sentence is checked."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk

READ_AHEAD = 256  # chunks
_CLOSE_SECONDS = 1.0

_Item = Chunk | BaseException | None  # a chunk, or how the stream ended
Arrived = list[Chunk] | Exception | None  # all that has arrived, or how the stream ended


def as_chunk(chunk: object) -> Chunk:
    if not isinstance(chunk, str | Chunk):
        raise InputError(
            f"The stream gave a chunk of type {type(chunk).__name__}. Pass the text of each chunk as a "
            'string, for example `(chunk.choices[0].delta.content or "" for chunk in response)`.'
        )
    return Chunk(chunk) if isinstance(chunk, str) else chunk


def _gather(first: _Item, items: "SimpleQueue[_Item] | asyncio.Queue[_Item]") -> Arrived:
    """An item and all that have arrived after it. The ending is left for a read of its own."""
    if not isinstance(first, Chunk):
        if isinstance(first, Exception | None):
            return first
        raise first
    chunks = [first]
    while not items.empty():
        if not isinstance(item := items.get_nowait(), Chunk):
            items.put_nowait(item)
            break
        chunks.append(item)
    return chunks


class Upstream:
    """Reads an iterable in a thread of its own, which sees the context variables of whoever made this."""

    def __init__(self, chunks: Iterable[str | Chunk], ahead: int = READ_AHEAD) -> None:
        if not isinstance(chunks, Iterable):
            raise InputError(
                f"`chunks` is of type {type(chunks).__name__}. Pass an iterable of strings to `stream`, or "
                "an async iterable to `astream`."
            )
        self._chunks = [chunks] if isinstance(chunks, str) else chunks
        self._items: SimpleQueue[_Item] = SimpleQueue()
        self._room = threading.Semaphore(ahead)
        self._closed = False
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=[self._pump], name="halluguard", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def read(self, timeout: float | None = None) -> Arrived:
        try:
            arrived = _gather(self._items.get(timeout=timeout), self._items)
        except Empty:
            return []
        self._room.release(len(arrived) if isinstance(arrived, list) else 1)
        return arrived

    def close(self) -> None:
        """Close the source. One that is stuck in a read cannot be interrupted, and closes when it returns."""
        if self._closed:
            return
        self._closed = True
        self._room.release()
        self._items.put(None)  # for a read that is waiting
        if self._thread.ident is None:
            _close(self._chunks)
        elif self._thread is not threading.current_thread():  # the garbage collector may run anywhere
            self._thread.join(_CLOSE_SECONDS)

    def _pump(self) -> None:
        ending = iterator = None
        try:
            try:
                for chunk in (iterator := iter(self._chunks)):
                    self._items.put(as_chunk(chunk))
                    self._room.acquire()
                    if self._closed:
                        break
            finally:
                _close(iterator, self._chunks)
        except BaseException as error:
            ending = error
        self._items.put(ending)


class AsyncUpstream:
    """Reads an iterable in a task of its own, which sees the context variables of whoever made this."""

    def __init__(
        self, chunks: AsyncIterable[str | Chunk] | Iterable[str | Chunk], ahead: int = READ_AHEAD
    ) -> None:
        self._source = chunks if isinstance(chunks, AsyncIterable) else _Threaded(Upstream(chunks, ahead))
        self._items: asyncio.Queue[_Item] = asyncio.Queue()
        self._room = asyncio.Semaphore(ahead)
        self._context = contextvars.copy_context()
        self._task: asyncio.Task[None] | None = None
        self._began = False

    def start(self) -> None:
        self._task = asyncio.create_task(self._pump(), context=self._context)

    async def read(self, timeout: float | None = None) -> Arrived:
        try:
            async with asyncio.timeout(timeout):
                first = await self._items.get()
        except TimeoutError:
            return []
        arrived = _gather(first, self._items)
        for _ in arrived if isinstance(arrived, list) else ():
            self._room.release()
        return arrived

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])
        if not self._began:
            self._began = True
            await _aclose(self._source)

    async def _pump(self) -> None:
        self._began = True
        ending = iterator = None
        try:
            try:
                async for chunk in (iterator := aiter(self._source)):
                    self._items.put_nowait(as_chunk(chunk))
                    await self._room.acquire()
            finally:
                await _aclose(iterator, self._source)
        except (Exception, asyncio.CancelledError) as error:
            ending = error
        self._items.put_nowait(ending)


class _Threaded:
    """A blocking source as an async one. It waits in its own thread, so no number of them fills a pool."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._waiter = ThreadPoolExecutor(2, thread_name_prefix="halluguard")  # to close while it reads

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        self._upstream.start()
        while (arrived := await asyncio.wrap_future(self._waiter.submit(self._upstream.read))) is not None:
            if isinstance(arrived, Exception):
                raise arrived
            for chunk in arrived:
                yield chunk

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._waiter.submit(self._upstream.close))
        self._waiter.shutdown(wait=False)


def _close(*sources: object) -> None:
    """A client's stream object and the iterator over it may each hold the connection."""
    for source in {id(source): source for source in sources}.values():
        if close := getattr(source, "close", None):
            close()


async def _aclose(*sources: object) -> None:
    for source in {id(source): source for source in sources}.values():
        close = getattr(source, "aclose", None) or getattr(source, "close", None)
        if close and isinstance(result := close(), Awaitable):
            await result
