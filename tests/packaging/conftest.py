"""These tests run by the rules of the end-to-end tests, whose conftest this imports."""

import pytest

from conftest import pytest_collection_modifyitems, scratch, tracing_works  # noqa: F401

# isort: split
from artifacts import built
from harness import tool


@pytest.fixture
def unpacked(scratch):  # noqa: F811
    """The root of the Debian package's files."""
    tool("dpkg-deb", "--extract", built("gputrace_*.deb"), scratch / "root")
    return scratch / "root"
