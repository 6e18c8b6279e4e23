"""A session's one event loop. It runs during a call that awaits, and between calls.

Under ipykernel it also counts as running during every other call, which is why asyncio.run() fails
there. Here it does not, and asyncio's own functions are pointed to it instead.
"""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._broken: list[asyncio.AbstractEventLoop] = []
        asyncio.set_event_loop(self._loop)
        # create_task() looks for the loop here. Libraries that ask whether one is running use the
        # name asyncio.get_running_loop, and still get the truth.
        asyncio.events.get_running_loop = lambda: asyncio._get_running_loop() or self._for_task()

    def _for_task(self) -> asyncio.AbstractEventLoop:
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("no running event loop")
        return self._usable()

    def _usable(self) -> asyncio.AbstractEventLoop:
        """A call may have closed the loop, or given it to a thread."""
        if self._loop.is_closed() or self._loop.is_running():
            self._loop = asyncio.new_event_loop()
        return self._loop

    def make_current(self) -> None:
        """asyncio.run() leaves the thread without a loop. One that a call has set stays."""
        with suppress(RuntimeError):
            if not asyncio.get_event_loop().is_closed():
                return
        asyncio.set_event_loop(self._usable())

    def run_call(self, call: Coroutine[Any, Any, object]) -> object:
        async def run() -> tuple[object, contextvars.Context]:
            return await call, contextvars.copy_context()

        loop = self._usable()
        task = loop.create_task(run())
        try:
            result, context = loop.run_until_complete(task)
        finally:
            if task.cancel():  # It was interrupted, and must not go on in a later call.
                loop.run_until_complete(asyncio.wait([task], timeout=0.5))
            elif not task.cancelled():
                task.exception()  # Otherwise asyncio would log it as never retrieved.
        # A task has a copy of the context, which holds settings such as decimal's precision.
        for variable, value in context.items():
            variable.set(value)
        return result

    def run_until_readable(self, socket: int) -> None:
        """It returns sooner if a task stops the loop, exits or is interrupted."""
        loop = self._usable()
        try:
            loop.add_reader(socket, loop.stop)
            try:
                loop.run_forever()
            finally:
                loop.remove_reader(socket)
        except (SystemExit, KeyboardInterrupt):
            pass
        except Exception:
            # A call may have closed its descriptors. Closing or freeing it would close those
            # numbers again, and by then they may be the program's files.
            self._broken.append(loop)
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
