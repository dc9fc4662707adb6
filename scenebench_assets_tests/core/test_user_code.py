import sys

import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.user_code import UserFunction


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def test_each_project_gets_its_own_module_as_last_edited(tmp_path):
    for project, answer in [("a", 1), ("a", 2), ("b", 3)]:
        write(tmp_path / project / "my_model.py", f"def predict(): return {answer}")
        assert UserFunction("my_model:predict", tmp_path / project).load()() == answer
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(("name", "cause"), [("absent_model:f", "no such module"), ("broken_model:f", "ZeroDivision")])
def test_a_function_that_cannot_load_is_a_plain_error(tmp_path, name, cause):
    write(tmp_path / "broken_model.py", "1 / 0")
    with pytest.raises(InputError, match=cause):
        UserFunction(name, tmp_path).load()
