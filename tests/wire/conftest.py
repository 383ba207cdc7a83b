import pytest

from .drivers import DRIVERS, MODES


@pytest.fixture(params=DRIVERS)
def wire(request):
    """The name of each format."""
    return request.param


@pytest.fixture(params=MODES)
def mode(request):
    return request.param
