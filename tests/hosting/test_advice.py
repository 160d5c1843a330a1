import pytest
from django.core import checks
from django.core.management import CommandError, call_command
from django.db.migrations.recorder import MigrationRecorder

from consoleapp.hosting import activate
from tests.support.engine import LATEST


def test_activate_before_migrate_says_so(inbox):
    inbox(LATEST)
    call_command(activate.Command())
    MigrationRecorder.Migration.objects.filter(app="ingest").delete()
    with pytest.raises(CommandError, match="migrate` first"):
        call_command(activate.Command())


@pytest.mark.parametrize(("length", "deploy", "warns"), [(23, 1, True), (23, 0, False), (24, 1, False), (0, 1, False)])
def test_a_short_token_is_a_warning_for_deploys(settings, length, deploy, warns):
    settings.INORDER_API_TOKEN = "t" * length
    found = checks.run_checks(tags=["security"], include_deployment_checks=deploy)
    assert any(one.id == "inorder.W001" for one in found) is warns
