"""What a backup holds, and which of that to restore.

A database also holds its admin's and its provider's extensions, schemas and views, which only they may drop or make.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from django.db import connection
from psycopg.sql import SQL, Identifier

from consoleapp.backup import tools
from consoleapp.embedded import SetupError
from ingest.db import sql

# As `pg_restore --list` prints it. The last part is the name, a space and the owner, who may be nobody.
_ENTRY = re.compile(r"^(\d+); \d+ \d+ ([A-Z ]+) (\S+) (.*)$", re.MULTILINE)
_OUR_ROLES = "SELECT rolname::text FROM pg_roles WHERE pg_has_role(oid, 'USAGE')"
# A handler's table may need one. If it does and this fails, so does the restore.
_TRY_EXTENSION = "BEGIN CREATE EXTENSION IF NOT EXISTS {}; EXCEPTION WHEN OTHERS THEN NULL; END"


class Entry(NamedTuple):
    number: str
    kind: str
    schema: str
    name_and_owner: str


class Backup(NamedTuple):
    # By the clock of the machine that made it.
    taken_at: str
    entries: list[Entry]

    def schemas(self) -> set[str]:
        """Those that hold an Inorder. Several may share a database."""
        tables = (one for one in self.entries if one.kind == "TABLE")
        return {one.schema for one in tables if one.name_and_owner.startswith("ingest_event ")}


class Selection(NamedTuple):
    entries: list[str]
    # SQL that makes what those entries need around them.
    preparation: str
    tables_left_out: list[str]


def read(file: Path) -> Backup:
    """Refuses any other kind of file."""
    if not file.is_file():
        raise SetupError(f"There is no file {file}.")
    command = [tools.program("pg_restore"), "--list", str(file.absolute())]
    listing = subprocess.run(command, capture_output=True, text=True, errors="replace")
    made = re.search(r"Archive created at (.+)", listing.stdout)
    backup = Backup(made[1] if made else "", [Entry._make(parts) for parts in _ENTRY.findall(listing.stdout)])
    if not backup.schemas():
        raise SetupError(f"{file} cannot be read as a backup of Inorder. {listing.stderr}".strip())
    return backup


def select(backup: Backup) -> Selection:
    """What belonged to Inorder's role, or belongs to one that this role may act for."""
    schema = _own_schema(backup)
    owners = {role for (role,) in sql.run(_OUR_ROLES)} | set(_owners_of_own_tables(backup, schema))
    endings, elsewhere = tuple(f" {owner}" for owner in owners), {"-"} | backup.schemas() - {schema}
    ours = [one for one in backup.entries if one.schema not in elsewhere and one.name_and_owner.endswith(endings)]
    # An extension makes its own tables, and a dump holds only their rows.
    made = {one[2:] for one in ours if one.kind in ("TABLE", "SEQUENCE")}
    chosen = [one for one in ours if one.kind not in ("TABLE DATA", "SEQUENCE SET") or one[2:] in made]
    left_out = [one for one in backup.entries if one.kind == "TABLE" and one[2:] not in made]
    return Selection(
        [one.number for one in chosen],
        "".join(_preparation(backup, chosen)),
        [f"{one.schema}.{one.name_and_owner.rpartition(' ')[0]}" for one in left_out],
    )


def _own_schema(backup: Backup) -> str:
    [(path,)] = sql.run("SELECT current_setting('search_path')")
    [(user,)] = sql.run("SELECT current_user::text")
    for name in re.findall(r'[^",\s]+', path):
        if (schema := user if name == "$user" else name) in backup.schemas():
            return str(schema)
    schemas = " and ".join(sorted(backup.schemas()))
    raise SetupError(
        f"Nothing was restored: the backup has Inorder's tables in the schema {schemas}, "
        f"which is not on this database's search_path ({path})."
    )


def _owners_of_own_tables(backup: Backup, schema: str) -> Iterator[str]:
    own = connection.introspection.django_table_names()
    for one in backup.entries:
        name, _, owner = one.name_and_owner.partition(" ")
        if (one.kind, one.schema) == ("TABLE", schema) and name in own:
            yield owner


def _preparation(backup: Backup, chosen: list[Entry]) -> Iterator[str]:
    present = {name for (name,) in sql.run("SELECT nspname::text FROM pg_namespace")}
    for schema in sorted({one.schema for one in chosen} - present):
        yield SQL("CREATE SCHEMA {};\n").format(Identifier(schema)).as_string()
    for one in backup.entries:
        if one.kind == "EXTENSION":
            block = SQL(_TRY_EXTENSION).format(Identifier(one.name_and_owner.strip())).as_string()
            yield SQL("DO {};\n").format(block).as_string()
