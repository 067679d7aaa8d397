"""Forms made from a schema, so that a new key or kind needs no work in admin."""

from scheduler.admin.editor.draft import Draft
from scheduler.admin.editor.editing import Editor

__all__ = ["Draft", "Editor"]
