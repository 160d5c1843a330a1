"""A digest of the code that a replay runs: Inorder's release, and the user's modules and schema files."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from uuid import uuid4

from ingest.streams import Policy, configuration
from ingest.streams.config.tables import digest_of

_RELEASE = version("inorder")
_NOT_THE_USERS = {*sys.stdlib_module_names, "ingest", "consoleapp"}
_LIBRARIES = {sysconfig.get_path(kind) for kind in ("purelib", "platlib")}
_THIS_PROCESS = uuid4().hex


@dataclass(frozen=True)
class _Snapshot:
    digest: int
    # Modules that a function imports only once it runs, each with its file's hash at start-up.
    deferred: dict[Path, str]


def take_snapshots() -> None:
    """Call it as a process starts: later, the files may no longer hold what it has loaded."""
    path = configuration().path
    for name in configuration().streams:
        _snapshot(path, name)


def loaded(policy: Policy) -> int:
    """Of what this process runs. Never 0."""
    snapshot = _snapshot(configuration().path, policy.name)
    now = {path: _hash(path) for path in snapshot.deferred}
    if now == snapshot.deferred:
        return snapshot.digest
    # It may have imported the old file or the new, so it must match no other process.
    return digest_of([snapshot.digest, list(now.values()), _THIS_PROCESS])


def on_disk(policy: Policy) -> int:
    """Of what a process would run if it started now."""
    return _read(policy).digest


def of_projector(policy: Policy) -> int:
    """Of the projector and the upcasters alone, as they are on disk. A new release of Inorder leaves it as it is."""
    named = [policy.projector, *(schema.upcast for schema in policy.schemas.values() if schema.upcast)]
    return digest_of([named, {name: _hash(path) for name, path in _sources_of(named).items()}])


def reads_events(policy: Policy) -> bool:
    """Whether the user's files decide what is read from an event, so that its stored fields may be out of date."""
    return ":" in (policy.preset or "") or any(schema.file for schema in policy.schemas.values())


@cache
def _snapshot(streams_file: Path, stream: str) -> _Snapshot:
    return _read(configuration().streams[stream])


def _read(policy: Policy) -> _Snapshot:
    named = [policy.projector, policy.preset, *(schema.upcast for schema in policy.schemas.values())]
    paths = _sources_of(named)
    modules = {name: _hash(path) for name, path in paths.items()}
    folder = configuration().path.absolute().parent
    schemas = {schema.file: _hash(folder / schema.file) for schema in policy.schemas.values() if schema.file}
    deferred = {path: modules[name] for name, path in paths.items() if name not in sys.modules}
    return _Snapshot(digest_of([_RELEASE, modules, schemas]), deferred)


def _sources_of(functions: list[str | None]) -> dict[str, Path]:
    return _sources([name.partition(":")[0] for name in functions if name and ":" in name])


def _sources(modules: list[str]) -> dict[str, Path]:
    """The files of these modules and of all that they import. A library's own imports are not followed."""
    own_packages = {name.partition(".")[0] for name in modules}
    found: dict[str, Path] = {}
    todo, seen = list(modules), set()
    while todo:
        name = todo.pop()
        package = name.partition(".")[0]
        if not name or name in seen or package in _NOT_THE_USERS:
            continue
        seen.add(name)
        todo.append(name.rpartition(".")[0])
        if (spec := _find(name)) and spec.origin and spec.has_location:
            path = found[name] = Path(spec.origin)
            if path.suffix == ".py" and (package in own_packages or not _is_installed(path)):
                todo += _imports(_content(path), name if spec.submodule_search_locations else name.rpartition(".")[0])
    return found


def _find(name: str) -> ModuleSpec | None:
    """Unlike `find_spec` on a dotted name, this imports no parent."""
    parent, _, last = name.rpartition(".")
    if not parent:
        with suppress(ValueError):  # a loaded module with no spec, such as __main__
            return find_spec(name)
        return None
    folders = (spec := _find(parent)) and spec.submodule_search_locations
    return PathFinder.find_spec(last, list(folders)) if folders else None


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    try:
        return tuple(name for node in ast.walk(ast.parse(source)) for name in _imported_by(node, package))
    except (SyntaxError, ValueError):  # a file that cannot be loaded still has its hash
        return ()


def _imported_by(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):  # a relative import outside any package
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _LIBRARIES))


def _hash(path: Path) -> str:
    return sha256(_content(path)).hexdigest()


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # removed since it was loaded
        return b""
