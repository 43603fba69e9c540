import pytest

from replisome import Client
from tests.support.cluster import SMALL_ENGINE
from tests.support.program import PATIENCE_SECONDS


@pytest.fixture(scope="module")
def plain(serve_for_module):
    """A client of the demo model without a drafter."""
    with Client(serve_for_module(*SMALL_ENGINE).address, connect_timeout=PATIENCE_SECONDS) as client:
        yield client
