import contextlib
import gc
import os

import hypothesis
import pytest
from django.conf import settings

from ingest import processes
from tests.support.engine import inbox, prune, wait  # noqa: F401
from tests.support.plans import db  # noqa: F401
from tests.support.receiver import receiver  # noqa: F401
from tests.support.service import Service, migrated_template
from tests.support.stopwatch import stopwatch  # noqa: F401

# Hypothesis also draws constants from the modules that earlier tests imported, so a seed alone may not repeat a
# failure. The blob that it prints does.
hypothesis.settings.register_profile("inorder", print_blob=True)
hypothesis.settings.load_profile("inorder")


def starts_servers(item):
    """A real `serve`, a browser or a broker, each of which takes seconds."""
    names = {*item.fixturenames}
    has_own_database = "throwaway_servers" in names and "django_db_setup" not in names
    return has_own_database or bool(names & {"make_service", "browser", "node"})


def pytest_configure(config):
    config.addinivalue_line("markers", "smoke: stays in `./run test` although it starts a service")
    config.addinivalue_line("markers", "fresh_plans: uses no query plan that an earlier test made")
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    # Or each test client would list and read every static file.
    settings.WHITENOISE_AUTOREFRESH = True


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that collecting makes is a module, and stays."""
    gc.disable()
    try:
        return (yield)
    finally:
        processes.collect_less_often()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fixture stay in one process: the browser's share a service, and RabbitMQ's a node."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("browser", "rabbitmq") else f"{folder}.{item.path.stem}"
        # The state machine's runs are long, and share nothing.
        item.add_marker(pytest.mark.xdist_group(item.name.replace("]", "") if folder == "machine" else group))
        if (folder == "faults" or starts_servers(item)) and not item.get_closest_marker("smoke"):
            item.add_marker(pytest.mark.slow)
    yield
    # The longest files start first, so that all processes end together.
    with_service = {item.path for item in items if starts_servers(item)}
    items.sort(key=lambda item: (item.path.parent.name not in ("browser", "machine"), item.path not in with_service))


@pytest.fixture(scope="session")
def throwaway_servers():
    """Keeps a bare `pytest` away from whatever servers the environment happens to name."""
    if not os.environ.get("INORDER_TESTING"):
        pytest.exit("These tests need PostgreSQL and Redis. Run them with ./run test.", returncode=4)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(throwaway_servers, django_db_modify_db_settings, worker_id):
    if worker_id != "master":
        settings.DATABASES["default"]["TEST"]["TEMPLATE"] = migrated_template()


@pytest.fixture
def make_service(throwaway_servers, tmp_path):
    """Makes a `Service` (see there for the options) that is not yet started, and closes it after the test."""
    made = []

    def make(streams, **options):
        made.append(Service(tmp_path / f"service{len(made)}", streams, **options))
        return made[-1]

    yield make
    with contextlib.ExitStack() as stack:
        for service in made:
            stack.callback(service.close)
