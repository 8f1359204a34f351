import sys

import pytest


@pytest.fixture
def no_plots(monkeypatch):
    """As in a plain install. Drawing would take most of these tests' time."""
    monkeypatch.setitem(sys.modules, "matplotlib", None)
