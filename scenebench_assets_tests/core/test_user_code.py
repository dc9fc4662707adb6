import importlib.util
import pickle
import sys

import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_access import watching
from scenebench_assets.core.files import write
from scenebench_assets.core.user_code import UserFunction

ONCE = "import os\nassert not os.environ['REGISTERED']\nos.environ['REGISTERED'] = '1'\nf = int"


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


@pytest.fixture
def loader(tmp_path):
    """Its helper is reached through `sys.path`, in a package without `__init__.py`, and reads a file as it loads."""
    write(tmp_path / "lib/parts/scale.py", "from pathlib import Path\nSCALE = int(Path(__file__ + '.txt').read_text())")
    write(tmp_path / "lib/parts/scale.py.txt", "1")
    write(tmp_path / "lib/late.py", "OFFSET = 0")
    source = f"import sys\nsys.path.append({str(tmp_path / 'lib')!r})\nfrom parts import scale\n"
    write(tmp_path / "project/my_loader.py", source + "def load():\n import late\n return scale.SCALE + late.OFFSET")
    return UserFunction("my_loader:load", tmp_path / "project")


def test_an_edited_helper_is_imported_again_wherever_and_whenever_it_was_imported(loader, tmp_path):
    assert loader.load()() == 1
    write(tmp_path / "lib/parts/scale.py", "SCALE = 2")
    assert loader.load()() == 2
    write(tmp_path / "lib/late.py", "OFFSET = 10")
    assert loader.load()() == 12


def test_a_run_reads_its_files_anew_and_keeps_to_one_import(loader, tmp_path):
    assert loader.anew().load()() == 1
    write(tmp_path / "lib/parts/scale.py.txt", "5")
    run = loader.anew()
    assert run.load()() == 5
    write(tmp_path / "lib/parts/scale.py", "SCALE = 2")
    assert run.load()() == pickle.loads(pickle.dumps(run)).load()() == 5


def test_a_notebooks_own_import_is_neither_used_nor_disturbed(loader, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("late", tmp_path / "lib/late.py")
    monkeypatch.setitem(sys.modules, "late", theirs := importlib.util.module_from_spec(spec))
    theirs.OFFSET, path = 100, list(sys.path)
    assert loader.load()() == 1
    assert sys.modules["late"] is theirs and sys.path == path and "my_loader" not in sys.modules


def test_a_module_that_cannot_be_imported_twice_asks_for_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("REGISTERED", "")
    write(tmp_path / "once.py", ONCE)
    function = UserFunction("once:f", tmp_path)
    assert function.anew().load()("3") == 3
    for _ in range(2):
        with pytest.raises(InputError, match="restart Python"):
            function.anew().load()


def test_two_functions_share_a_package_that_cannot_be_imported_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("REGISTERED", "")
    shared = write(tmp_path / "my_repo/__init__.py", ONCE)
    write(tmp_path / "my_repo/data.py", "def load(): return 1")
    write(tmp_path / "my_repo/model.py", "def predict(): return 2")
    assert UserFunction("my_repo.data:load", tmp_path).anew().load()() == 1
    with watching() as access:
        assert UserFunction("my_repo.model:predict", tmp_path).anew().load()() == 2
    assert {shared, tmp_path / "my_repo/model.py"} <= set(access.read)


def test_libraries_are_shared_and_a_package_is_found_without_running_it(tmp_path):
    write(tmp_path / "my_package/__init__.py", "1 / 0")
    source = write(tmp_path / "my_package/inner/model/__init__.py", "")
    function = UserFunction("my_package.inner.model:f", tmp_path)
    assert (function.source(), function.package()) == (source, tmp_path / "my_package")
    write(tmp_path / "my_model.py", "import pytest\ndef library(): return pytest")
    assert UserFunction("my_model:library", tmp_path).load()() is pytest
