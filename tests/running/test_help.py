import os
import re
import subprocess
from io import StringIO

import pytest
from django.core.management import call_command, get_commands

from consoleapp.hosting.management.commands import inorder
from consoleapp.management import catalog
from tests.support.service import INORDER


def own_commands():
    return {name for name, app in get_commands().items() if app in ("consoleapp", "ingest")}


def listed(text):
    return set(re.findall(r"^  (\w+)  ", text, re.MULTILINE))


def run(*arguments):
    env = os.environ | {"INORDER_STREAMS": "missing.toml"}
    return subprocess.run([*INORDER, *arguments], env=env, capture_output=True, text=True, check=True).stdout


def test_every_command_is_in_one_group():
    grouped = [name for group in catalog.GROUPS.values() for name in group]
    assert sorted(grouped) == sorted(own_commands() | inorder.MODULES.keys())


@pytest.mark.parametrize("arguments", [[], ["help"], ["--help"]])
def test_help_lists_inorders_commands_and_none_of_djangos(arguments):
    assert listed(run(*arguments)) == own_commands()


@pytest.mark.parametrize(("command", "option"), [("serve", "--workers"), ("axes_reset", "--traceback")])
def test_help_for_one_command_gives_its_options(command, option):
    assert option in run("help", command)


def test_host_project_is_shown_only_what_it_can_run():
    call_command(inorder.Command(), stdout=(out := StringIO()))
    assert listed(out.getvalue()) == inorder.MODULES.keys() >= {"activate", "grant", "work", "import"}
    assert not listed(out.getvalue()) & {"serve", "migrate", "backup"}
    for name in inorder.MODULES:
        call_command(inorder.Command(), "help", name, stdout=(out := StringIO()))
        assert f"manage.py inorder {name}" in out.getvalue()
