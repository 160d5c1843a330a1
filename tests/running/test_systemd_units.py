import re
from pathlib import PurePosixPath

import pytest

from tests.support.service import ROOT


@pytest.mark.parametrize("unit", sorted((ROOT / "deploy/systemd").glob("*.service")), ids=lambda unit: unit.stem)
def test_libpq_may_look_for_certificates(unit):
    """It gives up on TLS when its look in ~/.postgresql is denied, as under ProtectHome=yes."""
    text = unit.read_text()
    [home] = re.findall(r"^Environment=.*\bHOME=(\S+)", text, re.MULTILINE)
    assert not any(PurePosixPath(home).is_relative_to(hidden) for hidden in ("/home", "/root", "/run/user"))
    assert re.findall(r"^ProtectHome=(.*)", text, re.MULTILINE) == ["tmpfs"]
