"""A pytest plugin, loaded before anything else, that makes each test process collect garbage less often."""

import gc

# Python's default collects after every 700 new objects, which takes a third of the time of importing the SDKs.
gc.set_threshold(50_000, 20, 100)


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so no collection need walk it again.
