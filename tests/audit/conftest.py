import gc

import pytest


@pytest.fixture(scope="package")
def _thawed_afterwards():
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _frozen_heap(_thawed_afterwards):
    """An audit makes hundreds of runs. Each full collection among them would walk the SDKs' objects."""
    gc.collect()
    gc.freeze()  # for each test, since the SDKs go on loading modules
