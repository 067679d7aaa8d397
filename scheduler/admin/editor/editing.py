"""One request to a form: opening it, adding or removing a row, or saving it."""

import hashlib
import json
from collections.abc import Collection
from difflib import unified_diff
from typing import Any, Generic, TypeVar

from django.core import signing
from django.core.exceptions import BadRequest
from django.http import HttpRequest
from pydantic import TypeAdapter, ValidationError

from agents.schema import Name, Schema
from reports.admin.pages import sent
from scheduler.admin.editor.building import controls_of
from scheduler.admin.editor.draft import Draft
from scheduler.admin.editor.fields import Text, View
from scheduler.admin.editor.groups import Group
from scheduler.admin.editor.merging import is_same, join, merge
from scheduler.registry.diff import LONGEST_COMPARED
from scheduler.registry.faults import in_words
from scheduler.registry.writing import yaml_lines

Model = TypeVar("Model", bound=Schema)
Json = dict[str, Any]
SALT = "editor"


class Editor(Generic[Model]):
    """The form carries the value that it was opened with, which shows what was touched and what others saved since."""

    def __init__(self, request: HttpRequest, model: type[Model], value: Json) -> None:
        self.model, self.posted, self.draft = model, sent(request), Draft()
        self.form = Group(parts=controls_of(model), required=True)
        self.submitted = request.method == "POST" or "opened_with" in self.posted
        self.saving = request.method == "POST" and not {"add", "remove", "refresh"} & set(self.posted)
        self.opened_with: Json = _unsigned(self.posted.get("opened_with", "")) if self.submitted else value
        self.current = value  # as it was stored when this request began
        self.result: Json | None = None  # what saving would store
        self.conflict: Json | None = None
        self.form.fill(self.draft, "", self.opened_with)
        if self.submitted:
            self.draft.receive(dict(self.posted.lists()))
            self.draft.remove_row(self.draft.one("remove"))
            self.form.add(self.draft, "", *self.draft.one("add").partition(" ")[::2])

    def read(self, without: Collection[str] = ()) -> Model | None:
        """With what others have saved since it was opened. None if there are errors, which the draft then holds."""
        wanted = Group(parts={key: part for key, part in self.form.parts.items() if key not in without}, required=True)
        data = wanted.read(self.draft, "", ())
        try:
            value = self.model.model_validate(data)
        except ValidationError as failure:
            for error in sorted(failure.errors(), key=lambda error: -len(error["loc"])):
                if error["loc"] or not self.draft.errors:
                    self.draft.refuse(error["loc"], in_words(error))
            return None
        value = self.refine(value)
        if self.draft.errors:
            return None
        if not is_same(self.current, self.opened_with):
            value = join(self.form, self.opened_with, value, self.current)
        self.result = value.as_typed()
        return value

    def refine(self, value: Model) -> Model:
        """For what the schema alone cannot read. Errors go to the draft."""
        return value

    def read_name(self) -> str:
        """A job's or provider's name is no key of its schema."""
        name = self.draft.one("name").strip()
        try:
            TypeAdapter(Name).validate_python(name)
        except ValidationError as failure:
            self.draft.errors["name"] = in_words(failure.errors()[0]) if name else "Fill this in."
        return name

    def name_field(self, example: str, about: str) -> View:
        return Text(key="name", label="Name", about=about, required=True, example=example).view(self.draft, "name")

    def may_replace(self, stored: Json) -> bool:
        """Call it under the lock that guards the write. Another's change to a field is replaced only knowingly."""
        assert self.result is not None
        if is_same(stored, self.result):  # as after a double click
            return True
        if not is_same(stored, self.current):
            self.draft.errors[""] = "It was changed at the very moment that you saved. Save again to keep both changes."
            return False
        if is_same(stored, self.opened_with):
            return True
        theirs_kept = merge(self.form, self.opened_with, stored, self.result)
        version = hashlib.sha256(json.dumps(stored).encode()).hexdigest()
        if is_same(theirs_kept, self.result) or self.draft.one("replace") == version:
            return True
        self.conflict = {"version": version, "lines": difference(theirs_kept, self.result)}
        return False

    @property
    def token(self) -> str:
        return signing.dumps(self.opened_with, salt=SALT, compress=True)

    @property
    def fields(self) -> dict[str, View]:
        return {key: part.view(self.draft, key) for key, part in self.form.parts.items()}

    @property
    def general_error(self) -> str:
        return self.draft.errors.get("", "")


def difference(before: Json, after: Json) -> list[str]:
    old, new = (list(yaml_lines(value)) for value in (before, after))
    if max(len(old), len(new)) > LONGEST_COMPARED:
        return [f" {key} changed" for key in before | after if before.get(key) != after.get(key)]
    return [" …" if line.startswith("@@") else line for line in unified_diff(old, new, n=1, lineterm="")][3:]


def _unsigned(token: str) -> Json:
    try:
        return signing.loads(token, salt=SALT)
    except signing.BadSignature:
        raise BadRequest("This form was not opened on this site. Open it again.") from None
