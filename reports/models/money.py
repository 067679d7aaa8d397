"""The ledger. Retention never changes its totals."""

from django.db import models

from reports.fields import money
from reports.models.runs import Run


class Charge(models.Model):
    """One model call: its worst case until it is settled, then its cost."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="charges")
    attempt = models.IntegerField()
    day = models.DateField()
    usd = money()
    settled = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"${self.usd}"


class Spend(models.Model):
    """A running total, reservations included."""

    EVERYONE = 0

    job_id = models.BigIntegerField(help_text="Zero for the whole installation.")
    span = models.CharField(max_length=10, help_text="A UTC day, 2030-01-31, or month, 2030-01.")
    usd = money()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["job_id", "span"], name="one_total_per_span")]

    def __str__(self) -> str:
        return f"{self.span}: ${self.usd}"
