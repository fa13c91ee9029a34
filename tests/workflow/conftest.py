import pytest
from support.project import town


@pytest.fixture(scope="session")
def built_town(tmp_path_factory):
    """Never changed: tests work on copies."""
    project = town(tmp_path_factory.mktemp("town"))
    project.run()
    return project


@pytest.fixture
def project(built_town, tmp_path):
    return built_town.copy(tmp_path / "project")
