"""A source lives in its own folder."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_outside_its_folder_only_a_few_files_name_kafka():
    files = [file for top in ("ingest", "consoleapp", "templates") for file in (ROOT / top).rglob("*")]
    named = {
        file.relative_to(ROOT).as_posix()
        for file in files
        if file.suffix in (".py", ".html") and not {"kafka", "migrations"} & {*file.relative_to(ROOT).parts}
        if "kafka" in file.read_text(encoding="utf-8").lower()
    }
    assert named <= {
        "ingest/streams/config/sources.py",  # registers it
        "ingest/models/kafka.py",
        "ingest/models/__init__.py",
        "ingest/sources/files/exports.py",  # reads what kcat exports
    }
