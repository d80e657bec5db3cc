import sys

import pytest

from algatross.core.patching import hide_package


def test_a_package_is_hidden_only_for_a_while(tmp_path, monkeypatch):
    (tmp_path / "shy.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with hide_package("shy"), pytest.raises(ModuleNotFoundError):
        __import__("shy")
    module = __import__("shy")
    with hide_package("shy"):
        assert __import__("shy") is module
    del sys.modules["shy"]
