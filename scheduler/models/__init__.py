from scheduler.models.installation import Hold, Installation, Presence, Provider
from scheduler.models.jobs import Job, JobEvent, State
from scheduler.models.memory import Carryover, Effect, Lesson, Memory

__all__ = [
    "Carryover",
    "Effect",
    "Hold",
    "Installation",
    "Job",
    "JobEvent",
    "Lesson",
    "Memory",
    "Presence",
    "Provider",
    "State",
]
