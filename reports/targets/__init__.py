"""Where messages can go. Nothing here touches the database."""

from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from agents.schema import Kind, one_of
from reports.targets.apprise import Apprise
from reports.targets.base import Envelope, Message, Target, Undelivered
from reports.targets.file import File
from reports.targets.github import GitHub
from reports.targets.mail import Mail
from reports.targets.webhook import Webhook

__all__ = ["KINDS", "AnyTarget", "Envelope", "Message", "Target", "Undelivered", "read_target"]

KINDS: dict[str, type[Kind]] = {
    "webhook": Webhook,
    "mail": Mail,
    "apprise": Apprise,
    "file": File,
    "github": GitHub,
}
if TYPE_CHECKING:
    AnyTarget = Target
else:
    AnyTarget = one_of(KINDS)


@cache
def _adapter() -> TypeAdapter[Target]:
    return TypeAdapter(AnyTarget)


def read_target(data: dict[str, Any]) -> Target:
    return _adapter().validate_python(data)
