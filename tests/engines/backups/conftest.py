import pytest

from tests.engines.postgres import running_postgres
from tests.service.backups.conftest import taken  # noqa: F401


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as running:
        yield running
