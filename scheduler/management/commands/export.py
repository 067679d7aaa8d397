from typing import Any

from scheduler.management import base
from scheduler.registry import exporting


class Command(base.Command):
    help = "Prints the settings, providers and jobs as a registry file."

    def handle(self, *args: Any, json: bool, **options: Any) -> None:
        for piece in exporting.as_json() if json else exporting.as_yaml():
            self.stdout.write(piece, ending="")
