from typing import Any

from django.core.management.base import CommandParser

from scheduler.management import base
from scheduler.registry.reference import markdown
from scheduler.registry.schema import editor_schema


class Command(base.Command):
    help = "Prints the JSON Schema of registry files, for editors."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--markdown", action="store_true", help="Print the reference of every key instead.")

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(markdown() if options["markdown"] else base.as_json(editor_schema()))
