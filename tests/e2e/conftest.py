import pytest

from scripts import vsix


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return vsix.build(tmp_path_factory.mktemp("package") / "cascade.vsix")
