"""Model calls that wait in a provider's batch, and those that were made live instead."""

from django.db import models
from django.db.models import Q

from reports.fields import money
from reports.models.runs import Run


class Batch(models.Model):
    """Its calls are the charges that point to it. They stay reserved until it has been collected."""

    class State(models.TextChoices):
        FILLING = "filling"
        SENDING = "sending"  # the provider may or may not have it
        OUT = "out"
        COLLECTED = "collected"
        NOT_MADE = "not_made"
        LOST = "lost"  # it may have been billed, and its results cannot be had

    run = models.ForeignKey(Run, models.CASCADE, related_name="batches")
    fence = models.IntegerField(help_text="Of the claim that submits it.")
    key = models.CharField(max_length=32, unique=True, help_text="Random. It starts the id of each of its calls.")
    provider = models.CharField(max_length=100)
    account = models.CharField(max_length=64, help_text="The fingerprint of the provider's key and address.")
    model = models.CharField(max_length=200)
    state = models.CharField(max_length=10, choices=State, default=State.FILLING)
    provider_id = models.CharField(max_length=200, default="", help_text="The provider's name for it.")
    upload_id = models.CharField(max_length=200, default="", help_text="Of the file that holds its requests, if any.")
    size = models.IntegerField(default=0)
    finished = models.IntegerField(default=0, help_text="As the provider last said. Once collected, those answered.")
    duplicates = models.IntegerField(default=0, help_text="Its answers to calls that were also made live.")
    note = models.TextField(default="", help_text="What went wrong, or why it was cancelled.")

    created_at = models.DateTimeField()
    sent_at = models.DateTimeField(null=True)
    doubted_at = models.DateTimeField(null=True, help_text="When it was first sought, after its reply was lost.")
    cancel_at = models.DateTimeField(help_text="When it is given up, to leave time for live calls.")
    live_at = models.DateTimeField(help_text="When its run goes on, even if it has not ended.")
    cancelled_at = models.DateTimeField(null=True)
    watched_until = models.DateTimeField(null=True, help_text="The lease of the worker that is looking at it.")
    failing_since = models.DateTimeField(null=True, help_text="Set while it cannot be looked at. The note says why.")
    next_look_at = models.DateTimeField(null=True, help_text="Empty once it is over.")
    ended_at = models.DateTimeField(null=True)

    paid_usd = money()
    live_usd = money()  # what the same calls would have cost live. Its duplicates would not have been made

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["next_look_at"], condition=Q(next_look_at__isnull=False), name="batch_open"),
            models.Index(fields=["ended_at"], name="batch_ended"),
        ]

    def __str__(self) -> str:
        return self.provider_id or f"Batch {self.pk}"


class BatchAnswer(models.Model):
    """An answer that has been collected and paid for, until its run has read it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    item = models.IntegerField(help_text="Zero for a single prompt.")
    turn = models.IntegerField(help_text="How many answers its conversation had before.")
    provider = models.CharField(max_length=100)
    model = models.CharField(max_length=200)
    charge_id = models.BigIntegerField()
    output_limit = models.IntegerField()
    body = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "item"], name="one_answer_per_item")]

    def __str__(self) -> str:
        return f"Answer to call {self.charge_id}"


class LiveStretch(models.Model):
    """Live calls that a job with `each` or `batch` made in one go. They show how fast it can work live."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="live_stretches")
    job_id = models.BigIntegerField(db_index=True)
    items = models.IntegerField(help_text="Those that it finished. One for a single prompt.")
    seconds = models.FloatField()
    concurrency = models.IntegerField()
    why = models.TextField(default="", help_text="Why they did not go in a batch, if the job has batch.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.items} live"
