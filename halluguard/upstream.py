"""Reading a model's stream ahead of the guard, so that the model writes on while a sentence is checked."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable
from queue import SimpleQueue

from halluguard.errors import InputError

READ_AHEAD = 256  # chunks
_CLOSE_SECONDS = 1.0

_Item = str | BaseException | None  # a chunk, or how the stream ended


def _checked(chunk: object) -> str:
    if not isinstance(chunk, str):
        raise InputError(
            f"The stream gave a chunk of type {type(chunk).__name__}. Pass the text of each chunk as a "
            'string, for example `(chunk.choices[0].delta.content or "" for chunk in response)`.'
        )
    return chunk


def _unwrapped(item: _Item) -> str | None:
    if isinstance(item, BaseException):
        raise item
    return item


class Upstream:
    """Reads an iterable in a thread of its own, which sees the context variables of whoever made this."""

    def __init__(self, chunks: Iterable[str]) -> None:
        if not isinstance(chunks, Iterable):
            raise InputError(
                f"`chunks` is of type {type(chunks).__name__}. Pass an iterable of strings to `stream`, or "
                "an async iterable to `astream`."
            )
        self._chunks = [chunks] if isinstance(chunks, str) else chunks
        self._items: SimpleQueue[_Item] = SimpleQueue()
        self._room = threading.Semaphore(READ_AHEAD)
        self._closed = False
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=[self._pump], name="halluguard", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def read(self) -> str | None:
        item = self._items.get()
        self._room.release()
        return _unwrapped(item)

    def close(self) -> None:
        """Close the source. One that is stuck in a read cannot be interrupted, and closes when it returns."""
        if self._closed:
            return
        self._closed = True
        self._room.release()
        if self._thread.ident is None:
            _close(self._chunks)
        elif self._thread is not threading.current_thread():  # the garbage collector may run anywhere
            self._thread.join(_CLOSE_SECONDS)

    def _pump(self) -> None:
        ending = iterator = None
        try:
            try:
                for chunk in (iterator := iter(self._chunks)):
                    self._items.put(_checked(chunk))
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

    def __init__(self, chunks: AsyncIterable[str] | Iterable[str]) -> None:
        self._source = chunks if isinstance(chunks, AsyncIterable) else _Threaded(Upstream(chunks))
        self._items: asyncio.Queue[_Item] = asyncio.Queue()
        self._room = asyncio.Semaphore(READ_AHEAD)
        self._context = contextvars.copy_context()
        self._task: asyncio.Task[None] | None = None
        self._began = False

    def start(self) -> None:
        self._task = asyncio.create_task(self._pump(), context=self._context)

    async def read(self) -> str | None:
        """All the text that has arrived, since each read costs a hand-over between threads."""
        chunks: list[str] = []
        while not chunks or not self._items.empty():
            item = await self._items.get()
            if not isinstance(item, str):
                if not chunks:
                    return _unwrapped(item)
                self._items.put_nowait(item)
                break
            chunks.append(item)
            self._room.release()
        return "".join(chunks)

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
                    self._items.put_nowait(_checked(chunk))
                    await self._room.acquire()
            finally:
                await _aclose(iterator, self._source)
        except (Exception, asyncio.CancelledError) as error:
            ending = error
        self._items.put_nowait(ending)


class _Threaded:
    """A blocking source as an async one."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream

    async def __aiter__(self) -> AsyncIterator[str]:
        self._upstream.start()
        while (chunk := await asyncio.to_thread(self._upstream.read)) is not None:
            yield chunk

    async def aclose(self) -> None:
        await asyncio.to_thread(self._upstream.close)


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
