"""Coming back for the result of a slow call."""

import time
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Request, Result, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.workspace.jobs import Job

_MOST_LISTED = 40


class JobRequest(Request, kw_only=True, frozen=True):
    job: Annotated[str, about("Leave out to list jobs")] = ""
    wait: Annotated[float, Meta(description="Seconds to wait for it", ge=0)] = 15
    cancel: bool = False


class JobRow(Row, kw_only=True):
    job: str
    tool: str
    state: Literal["running", "done", "failed", "cancelled"]
    seconds: float
    stage: str = ""
    progress: float | None = None


class JobStatus(Result, kw_only=True):
    job: str | UnsetType = UNSET
    jobs: list[JobRow] = []
    now: str | UnsetType = UNSET
    result: Any = UNSET
    """What the slow call would have returned."""

    def present(self) -> list[View]:
        if isinstance(self.result, Result):
            return self.result.present()
        rows = [
            (row.job, row.tool, row.state, row.seconds, row.progress and f"{row.progress:.0%}", row.stage)
            for row in self.jobs
        ]
        table = Table(("job", "tool", "state", "seconds", "progress", "stage"), rows)
        if self.status == "pending":
            return [
                f'Still working. Call job with job="{self.job}" for the result, or add cancel=true.',
                table,
            ]
        return [table, *([f"It is {self.now}."] if self.now else [])]


def pending(job: Job[Any]) -> JobStatus:
    return JobStatus(status="pending", job=job.id, jobs=[_row(job)])


def job(call: Call, request: JobRequest) -> JobStatus:
    """Wait for, or cancel, a call that answered with status `pending`. Its answer comes back as `result`."""
    jobs, client = call.workspace.jobs, call.control.client
    if not request.job:
        if request.cancel:
            raise BinloupeError(Code.BAD_ARGUMENT, "Name the job to cancel.")
        rows = [_row(kept) for kept in reversed(jobs.kept(client))]
        rows.sort(key=lambda row: row.state != "running")
        return JobStatus(jobs=rows[:_MOST_LISTED], now=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
    found = jobs.find(request.job, client)
    if request.cancel:
        call.workspace.quieten()
        found.control.cancel()
        found.wait(call.control, 1)
        return JobStatus(job=found.id, jobs=[_row(found)])
    # This call must end before it would itself be turned into a job.
    if not found.wait(call.control, min(request.wait, call.workspace.settings.reply_seconds * 0.8)):
        return pending(found)
    result: Result = found.future.result()
    return JobStatus(
        job=found.id, jobs=[_row(found)], result=result, binary=result.binary, status=result.status
    )


def _row(job: Job[Any]) -> JobRow:
    seconds = round((job.finished or time.monotonic()) - job.started, 1)
    row = JobRow(job=job.id, tool=job.name, state="running", seconds=seconds)
    if job.future.done() and job.future.exception() is None:
        row.state = "done"
    elif job.control.cancelled:
        row.state = "cancelled"
    elif job.future.done():
        row.state = "failed"
    else:
        row.stage, fraction = job.control.progress
        row.progress = fraction and round(fraction, 2)
    return row


OPERATION = Operation(job, read_only=False, repeatable=False)
