"""The memory that `import` takes for a large file, beside a small one."""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from hashlib import md5

from tests.benchmarks.driving import query
from tests.support.service import INORDER, VERIFY, Service

SIZES = {"small": 100e6, "large": 1e9}
STREAMS = "".join(f'[streams.{name}]\nordering = "latest"\n{VERIFY}\n' for name in SIZES)
_STORED = """
    SELECT count(*), sum(('x' || left(md5(body), 8))::bit(32)::int8)
    FROM ingest_event JOIN ingest_payload ON event_id = id WHERE ingest_event.stream = %s AND state = 'pending'
"""
# Through a small process, since a child's peak starts at its parent's.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(scale):
    """Peak memory of importing 100 MB of JSON Lines, and 1 GB."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Service(folder, STREAMS)) as service:
        assert (migrated := service.run("migrate")).returncode == 0, migrated.stderr
        peaks = {name: _measure(service, name, size * scale) for name, size in SIZES.items()}
    print(f"  ten times the file takes {peaks['large'] / peaks['small']:.2f}x the memory")


def _measure(service, stream, size):
    path = service.folder / "events.jsonl"
    count, checksum = _write(path, size)
    began = time.perf_counter()
    used = subprocess.check_output([sys.executable, "-c", _PEAK, *INORDER, "import", stream, path], env=service.env)
    seconds, peak = time.perf_counter() - began, int(used) / (2**20 if sys.platform == "darwin" else 2**10)
    assert query(service, _STORED, stream) == [(count, checksum)], "the stored bytes are not the file's"
    print(f"  {size / 1e6:>7,.0f} MB  {count:>7,} events  {seconds:5.1f} s  peak {peak:.0f} MiB", flush=True)
    return peak


def _write(path, size):
    count, checksum, chance = 0, 0, random.Random(1)
    with path.open("wb") as file:
        while file.tell() < size:
            data = {f"field{n}": chance.randbytes(240).hex() for n in range(20)}
            line = json.dumps({"id": f"e{count}", "aggregate_id": count // 10, "version": count % 10, "data": data})
            file.write(f"{line}\n".encode())
            count, checksum = count + 1, checksum + int(md5(line.encode()).hexdigest()[:8], 16)
    return count, checksum
