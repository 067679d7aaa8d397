from reports.models.messages import Delivery, Finding, Incident
from reports.models.money import Charge, Spend
from reports.models.runs import Attempt, Definition, Run, Status, Trigger

__all__ = ["Attempt", "Charge", "Definition", "Delivery", "Finding", "Incident", "Run", "Spend", "Status", "Trigger"]
