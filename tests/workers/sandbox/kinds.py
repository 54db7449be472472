"""Which kinds of sandbox a test runs on. Without one of these marks, it runs on the three that confine."""

import pytest

CONFINED = ["bubblewrap", "ssh", "container"]
every_kind = pytest.mark.parametrize("kind", [*CONFINED, "unconfined"])


def only(*kinds):
    return pytest.mark.parametrize("kind", kinds)
