"""Celery's consumer, made to outlive a restart of Redis."""

from contextlib import suppress

from celery.worker import consumer


class Consumer(consumer.Consumer):
    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # A busy worker's channel tries to return its messages through a transport that kombu has already dropped.
        with suppress(AttributeError):
            super().on_connection_error_after_connected(exc)
