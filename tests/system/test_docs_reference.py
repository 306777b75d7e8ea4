"""The examples on the look-up pages, which are fragments or name files and machines that the reader has."""

import re
import shlex
import tomllib

import networkx as nx
import pandas as pd
import pytest
import typer
from helpers import of_agents
from test_docs import ROOT, blocks, in_this_process

import beliefwire
from beliefwire.cli.app import app

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


def commands(page):
    """Each call of beliefwire in the page's shell blocks, up to any pipe, redirection or comment."""
    shell = "".join(re.findall(r"```(?:sh|bash)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)).replace("\\\n", "")
    return re.findall(r"(?:^\s*|\| )(beliefwire (?:'[^']*'|[^\n'|&#>])+)", shell, re.MULTILINE)


def tables(page):
    return [tomllib.loads(code) for language, code in blocks(page) if language == "toml"]


@pytest.mark.parametrize("command", sorted({command.strip() for page in PAGES for command in commands(page)}))
def test_the_command_line_takes_every_command_of_the_manual(command):
    _, name, *arguments = shlex.split(command)
    assert typer.main.get_command(app).commands[name].make_context(name, arguments).args == []


def test_the_readmes_look_around(tmp_path):
    listing, copy, _, sweep, hunt, _ = commands("README.md")  # The dashboard and the reproduction have their own tests.
    assert "crash-restart" in in_this_process("sh", listing, tmp_path)
    in_this_process("sh", copy, tmp_path)
    assert (tmp_path / "crash-restart.toml").read_text() == (ROOT / "scenarios/crash-restart.toml").read_text()
    assert re.search(r"0\.01.*0\.1.*0\.3", in_this_process("sh", f"{sweep} --workers 1", tmp_path), re.DOTALL)
    assert "Nothing broke" in in_this_process("sh", f"{hunt} --budget 2s --workers 1", tmp_path)


def test_the_results_page_with_fewer_replicates(tmp_path):
    run, sweep = (re.sub(r"replicates=\d+", "replicates=2 --workers 1", line) for line in commands("docs/results.md"))
    assert "2 times over" in in_this_process("sh", f"{run} --no-report", tmp_path)
    in_this_process("sh", f"{sweep} --out swept", tmp_path)
    table = pd.read_csv(tmp_path / "swept/sweep.csv")
    assert len(table.groupby(["rule.delta", "model.trials"])) == 6


def test_the_hunting_page():
    (wider,) = tables("docs/hunting.md")
    findings = beliefwire.hunt("quickstart", set={"hunt": wider["hunt"] | {"kinds": ["lying"]}}, workers=1)
    assert [(fault["kind"], fault["value"]) for fault in findings.faults] == [("lying", 9.0)]
    assert set(findings.faults[0]["agents"]) <= {"0", "3"}
    beliefwire.inspect("quickstart", {"hunt": wider["hunt"]})
    (code,), names = (code for language, code in blocks("docs/hunting.md") if language == "python"), {}
    exec(code.replace('"10s"', '"2s", workers=1'), names)
    names["test_it_survives_faults"]()


def test_the_data_page(run, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    friends, sensors, contacts, readings = tables("docs/data.md")
    rest = {"model": {"family": "gaussian-mean"}, "observations": {"truth": 0.0}}

    nx.write_gml(nx.path_graph(["Ann", "Bo", "Cy"]), "friends.gml")
    write("people.csv", "name,age\nCy,50\nAnn,30\nBo,40\n")
    by_age = run(rest | friends, rounds=1, observations__truth={"attribute": "age"}, model__sd=1e-6, rule__name="alone")
    assert of_agents(by_age, "estimate") == pytest.approx([30, 40, 50], abs=1e-4)

    write("links.csv", "source,target,weight,latency\na,b,1,5\nb,c,1,5\n")
    write("sensors.csv", "name,floor,noise,guess\na,1,1e6,7\nb,2,1e6,7\nc,3,1,0\n")
    on_two_floors = run(rest | sensors, rounds=5)
    assert of_agents(on_two_floors, "estimate") == pytest.approx([7, 7], abs=1e-3)
    assert on_two_floors.summary["messages"]["delay_s"]["injected"] == pytest.approx(0.005)

    write("contacts.txt", "1700000040 17 23\n1700003640 23 5\n1700007240 5 17\n")
    assert run(rest | contacts).summary["rounds"] == 3

    rows = {"date": ["2020-01-01"] * 2 + ["2020-01-02"] * 2, "site": ["x", "y"] * 2, "level": [1, 2, 4, 5]}
    pd.DataFrame(rows).to_excel("readings.xlsx", index=False)
    apart = run(rest | readings | {"graph": {"kind": "path"}}, rule__name="alone")
    assert of_agents(apart, "estimate") == pytest.approx([2.5, 3.5], abs=1e-3)
