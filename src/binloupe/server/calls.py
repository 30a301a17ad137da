"""Runs an operation for an MCP request without holding up any other."""

import asyncio
import logging
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.jobs import Job
from binloupe.workspace.workspace import Workspace

if TYPE_CHECKING:
    from mcp.server.context import ServerRequestContext

_PROGRESS_SECONDS = 0.5
_log = logging.getLogger(__name__)


async def wait_for(
    job: Job[Any], workspace: Workspace, context: "ServerRequestContext[Any]", seconds: float
) -> bool:
    """Relay a job's progress until it ends (True) or time is up. Cancelling the request cancels the job."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    job.future.add_done_callback(partial(_wake, loop, ended))
    started = time.monotonic()
    try:
        while not job.future.done() and (left := started + seconds - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(min(left, _PROGRESS_SECONDS)):
                    await ended.wait()
            except TimeoutError:
                stage, fraction = job.control.progress
                message = (stage or "Working") + ("" if fraction is None else f" {fraction:.0%}")
                # Progress has to rise, which stages do not, so it counts seconds.
                await context.session.report_progress(round(time.monotonic() - started, 3), None, message)
    except BaseException:
        job.control.cancel()
        workspace.quieten()
        raise
    return job.future.done()


def _wake(loop: asyncio.AbstractEventLoop, ended: asyncio.Event, _: object) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(ended.set)


def as_reported(error: Exception) -> BinloupeError:
    """A fault of ours goes to the log in full, and to the caller in a line."""
    if isinstance(error, BinloupeError):
        return error
    _log.error("A call failed", exc_info=error)
    return BinloupeError(Code.INTERNAL, f"binloupe failed: {type(error).__name__}: {error}")
