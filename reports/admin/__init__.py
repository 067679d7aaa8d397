"""History, deliveries, findings and incidents. The scheduler registers the pages of runs, adding their actions."""

from reports.admin import messages

__all__ = ["messages"]
