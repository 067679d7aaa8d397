"""Reads and writes many rows at a fraction of the ORM's cost, which builds SQL for every value."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, TypeVar

from django.db import connection, models
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL
from pydantic_core import to_json

from reports.fields import JsonText

Row = dict[str, Any]
M = TypeVar("M", bound=models.Model)


def among(ids: Iterable[int]) -> RawSQL:
    """For an `__in` lookup. Integers are safe to write into SQL, and SQLite limits the number of parameters."""
    return RawSQL(",".join(map("{:d}".format, ids)) or "NULL", [])


def fetch(queryset: models.QuerySet[M], related: str = "") -> list[M]:
    """Like `list(queryset.select_related(related))`, but it skips the models' constructors and their signals."""
    model = queryset.model
    parent = model._meta.get_field(related).related_model if related else None
    own, theirs = _columns(model), _columns(parent) if parent else []
    compiler = queryset.values_list(*own, *(f"{related}__{name}" for name in theirs)).query.get_compiler("default")
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Django swaps psycopg's compiled reader of timestamps for one in Python. Both give UTC here.
            adapters = import_module("psycopg").adapters
            oid = adapters.types["timestamptz"].oid
            cursor.adapters.register_loader(oid, adapters.get_loader(oid, 0))
        cursor.execute(*compiler.as_sql())
        rows = compiler.results_iter([cursor.fetchall()])
    objects = []
    for row in rows:
        objects.append(stored(model, zip(own, row, strict=False)))
        if parent:
            objects[-1]._state.fields_cache = {related: stored(parent, zip(theirs, row[len(own) :], strict=True))}
    return objects


def stored(model: type[M], values: Any) -> M:
    """An object for a row that exists."""
    instance = model.__new__(model)
    instance._state = state = ModelState()
    state.adding, state.db = False, "default"
    vars(instance).update(values)
    return instance


@cache
def _columns(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def insert_rows(model: type[models.Model], rows: Sequence[Row], *, unless_same: str = "") -> None:
    """Columns that a row leaves out get their defaults. `unless_same` lists the columns of a unique constraint."""
    if not rows:
        return
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    defaults = {field.attname: field.get_default() for field in fields}
    table, columns = model._meta.db_table, ", ".join(f'"{name}"' for name in defaults)
    conflict = f"ON CONFLICT ({unless_same}) DO NOTHING" if unless_same else ""
    defaults, *rows = _adapt(model, [defaults, *map(dict, rows)])
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            source = f"json_populate_recordset(json_populate_record(NULL::{table}, %s), %s)"
            sql = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {source} {conflict}"
            cursor.execute(sql, [to_json(defaults).decode(), to_json(rows).decode()])
        else:
            sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(defaults))}) {conflict}"
            cursor.executemany(sql, [tuple((defaults | row).values()) for row in rows])


def save_all(objects: Sequence[models.Model], *names: str) -> None:
    """Writes these columns of objects that already have rows."""
    if not objects:
        return
    model = type(objects[0])
    table, key = model._meta.db_table, model._meta.pk.attname
    wanted = (*names, key)
    rows = _adapt(model, [{name: values[name] for name in wanted} for values in map(vars, objects)])
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            changes = ", ".join(f'"{name}" = new."{name}"' for name in names)
            source = f"json_populate_recordset(NULL::{table}, %s) AS new"
            sql = f"UPDATE {table} SET {changes} FROM {source} WHERE {table}.{key} = new.{key}"
            cursor.execute(sql, [to_json(rows).decode()])
        else:
            changes = ", ".join(f'"{name}" = %s' for name in names)
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE {key} = %s", [tuple(row.values()) for row in rows])


def take_turn(name: str) -> None:
    """A lock until the transaction ends, for rows that may not exist yet. SQLite has one writer anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(f"cronwise {name}".encode())])


def _adapt(model: type[models.Model], rows: list[Row]) -> list[Row]:
    for name, adapt in _adapters(model, connection.vendor).items():
        for row in rows:
            if (value := row.get(name)) is not None:
                row[name] = adapt(value)
    return rows


@cache
def _adapters(model: type[models.Model], vendor: str) -> dict[str, Callable[[Any], Any]]:
    adapters: dict[str, Callable[[Any], Any]] = {}
    for field in model._meta.concrete_fields:
        if isinstance(field, JsonText):
            adapters[field.attname] = field.get_prep_value
        elif isinstance(field, models.DateTimeField) and vendor == "sqlite":
            adapters[field.attname] = _sqlite_time
    return adapters


@lru_cache(maxsize=64)
def _sqlite_time(instant: datetime) -> str:
    return str(instant.astimezone(UTC).replace(tzinfo=None))
