import pytest
from support.project import PM25GRID, Project
from support.real_runs import march_2016


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """`pm25grid demo` as a user runs it. `printed` is what they see."""
    project = Project(tmp_path_factory.mktemp("demo"))
    project.printed = project.call(*PM25GRID, "demo", ".")
    return project


@pytest.fixture(scope="session")
def march(tmp_path_factory, real_data):
    project = Project(tmp_path_factory.mktemp("march"), march_2016(real_data))
    project.run()
    return project
