"""Classes, functions and arrays that are handed to the Python API, and the modules that users' code imports."""

import functools
import importlib
import sys

import numpy as np
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_array_equal

import beliefwire

ENGINES = ["processes", "simulated", "array"]
# Each agent keeps only its last reading, 2, weighted by the expression. Its estimate is then twice that weight.
RULE = """\
import numpy as np
import beliefwire
{imports}
class Mine(beliefwire.Rule):
    extra = 0
    def __init__(self, option=None):
        self.option = option
    def update(self, belief, evidence, heard):
        {lazily}
        return evidence * np.where(evidence == 2, {weight} + self.extra, 1)
"""


def rule(weight="WEIGHT", imports="WEIGHT = 3", lazily=""):
    return RULE.format(weight=weight, imports=imports, lazily=lazily)


def weight_in(result):
    (estimate,) = set(of_agents(result, "estimate"))
    return estimate / 2


@pytest.fixture
def pair(write):
    return sensors(2, 1, "path", model={"family": "gaussian-mean"}) | {
        "observations": {"file": write("d.csv", "agent,value\n0,2\n1,2\n")}
    }


@pytest.fixture
def files(tmp_path):
    def files(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return files


@pytest.fixture
def imported(files, tmp_path, monkeypatch):
    """Writes modules and imports one, as a user's script would."""

    def imported(name, texts):
        files(texts)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name)

    before = set(sys.modules)
    yield imported
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("mine", "lab", "helper"):
            del sys.modules[name]


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_the_very_class_runs_and_its_file_is_not_run_again(run, pair, imported, engine, capsys):
    module = imported("mine", {"mine.py": rule() + "print('imported')"})
    module.WEIGHT = 5
    assert weight_in(run(pair, engine, rule__name=module.Mine)) == 5
    assert capsys.readouterr().out == "imported\n"


PACKAGE = {
    "lab/__init__.py": "",
    "lab/base.py": "WEIGHT = 3",
    "lab/rules/__init__.py": "",
    "lab/rules/near.py": "import helper\nMORE = helper.MORE",
    "helper.py": "MORE = 4",
    "lab/rules/mine.py": rule("WEIGHT + near.MORE", "from ..base import WEIGHT\nfrom . import near"),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_class_from_a_package_with_relative_imports(run, pair, imported, engine):
    assert weight_in(run(pair, engine, rule__name=imported("lab.rules.mine", PACKAGE).Mine)) == 7


def test_other_processes_get_the_modules_on_the_callers_path(run, pair, imported, tmp_path):
    texts = {"lab/mine.py": rule(imports="from helper import WEIGHT"), "helper.py": "WEIGHT = 6"}
    kind = imported("lab.mine", texts).Mine
    assert weight_in(run(pair, "processes", rule__name=kind)) == 6
    assert beliefwire.sweep(pair, {"rule.name": [kind]}, out=tmp_path / "sweep")["estimate"].tolist() == [12]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda mine, folder: setattr(mine, "WEIGHT", 5), "WEIGHT"),
        (lambda mine, folder: setattr(mine.Mine, "extra", 1), "Mine.extra"),
        (lambda mine, folder: importlib.import_module("helper").TABLE["more"].fill(1), "TABLE"),
        (lambda mine, folder: setattr(mine.Mine, "update", lambda self, belief, *_: belief), "Mine.update"),
        (lambda mine, folder: (p := folder / "mine.py").write_text(p.read_text().replace("== 2", "> 2")), "update"),
    ],
    ids=["global", "attribute", "imported", "method", "edited"],
)
def test_a_class_that_differs_from_its_file_is_refused_for_other_processes(run, pair, imported, tmp_path, change, name):
    texts = {
        "mine.py": rule("WEIGHT + helper.TABLE['more'][0]", lazily="import helper"),
        "helper.py": "import numpy\nTABLE = {'more': numpy.zeros(2)}",
    }
    module = imported("mine", texts)
    change(module, tmp_path)
    with pytest.raises(beliefwire.InputError, match=f"{name} in .*other processes"):
        run(pair, "processes", rule__name=module.Mine)
    with pytest.raises(beliefwire.InputError, match=f"{name} in .*other processes"):
        beliefwire.sweep(pair, {"rule.name": [module.Mine]}, out=tmp_path / "sweep")


@pytest.mark.parametrize(
    ("entry", "texts"),
    [
        ("lab/rules/mine.py", PACKAGE),
        ("lab/mine.py", {"lab/mine.py": rule(imports="from .w import WEIGHT"), "lab/w.py": "WEIGHT = 7"}),
        ("lab/mine.py", {**PACKAGE, "lab/mine.py": rule("lab.base.WEIGHT + 4", "import lab.base")}),
        ("lab/__init__.py", {**PACKAGE, "lab/__init__.py": rule("base.WEIGHT + 4", "from . import base")}),
        ("lab/m.2.py", {**PACKAGE, "lab/m.2.py": rule("base.WEIGHT + 4", "import base")}),
        ("m.py", {"m.py": rule("import_module('w' + '1').W", "from importlib import import_module"), "w1.py": "W = 7"}),
        ("m.py", {"m.py": rule("w.W", "from p import *"), "p/__init__.py": "__all__ = ['w']", "p/w.py": "W = 7"}),
        ("m.py", {"m.py": rule("w.W", "import sys\nsys.path += [__file__[:-4] + 'lib']\nimport far as w")}),
        ("statistics.py", {"statistics.py": rule("statistics.mean([6, 8])", "import statistics")}),
    ],
    ids=["package", "no-init", "absolute", "init", "beside", "by-name", "star", "own-path", "standard"],
)
def test_a_file_imports_as_python_would(run, pair, files, tmp_path, entry, texts, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files({**texts, "lib/far.py": "W = 7"})
    assert weight_in(run(pair, rule__name=f"{tmp_path / entry}:Mine")) == 7


def test_an_edited_import_and_its_namesake_in_another_folder_are_each_themselves(run, pair, files, tmp_path):
    for folder, weight in (("a", 3), ("b", 4), ("a", 5)):
        files({f"{folder}/m.py": rule("w.W", "import w"), f"{folder}/w.py": f"W = {weight}"})
        assert weight_in(run(pair, rule__name=f"{tmp_path / folder}/m.py:Mine")) == weight


@pytest.mark.parametrize("engine", ["processes", "simulated"])
def test_an_edit_in_mid_run_changes_no_later_replicate(run, pair, files, tmp_path, engine):
    edit = f"open({str(tmp_path / 'w.py')!r}, 'w').write('W = 40')"
    files({"m.py": rule("w.W", "import w", edit), "w.py": "W = 3"})
    result = run(pair, engine, rule__name=f"{tmp_path}/m.py:Mine", replicates=2)
    assert result.final["estimate"].tolist() == [6] * 4


@pytest.mark.parametrize("engine", ENGINES)
def test_an_array_as_an_option_reaches_the_rule_as_that_array(run, pair, write, engine):
    weight = "(self.option['by'] @ self.option['by'].T)[0, 0] * self.option['by'].itemsize + self.option['plus']"
    option = {"by": np.array([[1, 2]], dtype=np.int16), "plus": np.float32(0.5)}
    result = run(pair, engine, rule={"name": write("m.py", rule(weight)) + ":Mine", "option": option})
    assert weight_in(result) == weight_in(run(result.path, "array")) == 10.5


@pytest.mark.parametrize("option", [print, {1, 2}, [None], {1: 2}, np.array([1j]), 2**70, np.zeros(10**6)], ids=type)
def test_an_option_that_cannot_be_stored_is_refused(run, pair, write, option, tmp_path):
    with pytest.raises(beliefwire.InputError, match=r"rule\.option: "):
        run(pair, rule={"name": write("m.py", rule()) + ":Mine", "option": option})
    assert not (tmp_path / "run-0").exists()


LIKELIHOOD = """\
import functools
def logs(y, theta, shift):
    return -((y + shift - theta) ** 2)
shifted = functools.partial(logs, shift=1)
broken = functools.partial(logs, shift=float("nan"))
"""


def test_a_partial_is_a_likelihood(run, pair, imported, tmp_path):
    module = imported("mine", {"mine.py": LIKELIHOOD})

    def estimates(family, engine="simulated"):
        return of_agents(run(pair, engine, model={"family": family, "hypotheses": [2, 3, 4]}), "estimate")

    assert estimates(functools.partial(module.logs, shift=2)) == [4, 4]
    assert estimates(module.shifted, "processes") == [3, 3]
    with pytest.raises(beliefwire.InputError, match=r"model\.family: logs .*other processes"):
        estimates(functools.partial(module.logs, shift=2), "processes")
    with pytest.raises((beliefwire.InputError, beliefwire.RunError), match=r"NaN.*mine.py, line 3"):
        estimates(f"{tmp_path}/mine.py:broken")


def test_a_path_in_set_is_looked_for_in_the_users_folder(run, pair, files, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files({"m.py": rule(), "g.csv": "source,target\n0,1\n", "study/m.py": rule("4")})
    own = {"rule__name": "m.py:Mine", "graph": {"file": "g.csv"}, "observations": {"file": "d.csv"}, "rounds": 1}
    first = run("quickstart", model={"family": "gaussian-mean"}, **own)
    assert weight_in(first) == 3
    with pytest.raises(beliefwire.InputError, match=f"{tmp_path}/none.py"):
        run("quickstart", rule__name="none.py:Mine")
    same = run("source-localisation", rounds=2, model__draw="range_sensor.py:draw")
    assert_array_equal(final_beliefs(same), final_beliefs(run("source-localisation", rounds=2)))
    # A file beside the user's own scenario comes first.
    assert weight_in(run(write("study/s.toml", pair), **own)) == 4
    assert weight_in(run(first.path, rule__name="study/m.py:Mine")) == 4
