"""The items of a run whose job has `each`."""

from django.db import models

from reports.fields import JsonText
from reports.models.given import Packed
from reports.models.runs import Run


class ItemList(Packed):
    """Says that a run's items are all stored, and holds what they share: its other inputs, and their cursors."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    taken_from = models.BigIntegerField(null=True, help_text="The run whose list it is, if it read none itself.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Items of run {self.pk}"


class Item(models.Model):
    """Its cost is that of the run's charges with its number."""

    class Status(models.TextChoices):
        LEFT = "left"
        SUCCESS = "success"
        FAILED = "failed"

    run = models.ForeignKey(Run, models.CASCADE, related_name="items", db_index=False)
    number = models.IntegerField(help_text="Its place in the list, from 1.")
    key = models.CharField(max_length=200)
    key_is_number = models.BooleanField(default=False)
    status = models.CharField(max_length=10, choices=Status, default=Status.LEFT)
    carried = models.BooleanField(default=False, help_text="An earlier run did it, and paid for it.")
    reason = models.CharField(max_length=30, default="", help_text="How its latest attempt ended.")
    attempts = models.IntegerField(default=0)
    run_attempt = models.IntegerField(default=0, help_text="The run's attempt that finished it.")
    model = models.CharField(max_length=200, default="")
    needs_room = models.BooleanField(default=False, help_text="Its answer was cut off at a lowered output limit.")
    why_live = models.TextField(default="", help_text="In a job that has batch.")
    error = models.TextField(default="")
    value = JsonText(null=True)
    output = JsonText(null=True)
    transcript = JsonText(null=True, help_text="Kept if there is more to it than one answer that was accepted.")
    progress = models.TextField(default="", help_text="Its finished turns, from which it resumes.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="items_are_numbered"),
            models.UniqueConstraint(fields=["run", "key"], name="one_item_per_key"),
        ]
        indexes = [models.Index(fields=["run", "status", "carried", "number"], name="item_by_status")]

    def __str__(self) -> str:
        return f"Item {self.key}"

    @property
    def key_as_given(self) -> str | int:
        return int(self.key) if self.key_is_number else self.key
