"""An attempt can end by suspending its run, which then holds no worker and keeps its progress."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True)
class Suspension:
    """What a run waits for. There is a subclass for each thing."""


class Suspended(Exception):
    """Ends the attempt. Save the progress first: the next attempt starts from it."""

    def __init__(self, suspension: Suspension) -> None:
        super().__init__(suspension)
        self.suspension = suspension


@dataclass(frozen=True, slots=True)
class BatchWait(Suspension):
    until: datetime  # when the run goes on, even if the batch has not ended
    why: str = ""  # it waits for that long


@dataclass(frozen=True, slots=True)
class Delay(Suspension):
    """The provider was too busy to take a batch. Live calls may still work, so this uses up no attempt."""

    until: datetime
    why: str


@dataclass(frozen=True, slots=True)
class Held(Suspension):
    """A hold turned its call away. The provider was not asked, so this uses up no attempt."""

    why: str


@dataclass(frozen=True, slots=True)
class JobHalted(Suspension):
    """Its job was paused or retired. A list may take hours, so it stops between items."""


@dataclass(frozen=True, slots=True)
class ApprovalRequest(Suspension):
    call: str  # names this call, with these arguments, within the run
    toolkit: int  # the place in the job's `tools` of the entry that offers the tool
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ApprovalAnswer:
    approved: bool
    note: str
