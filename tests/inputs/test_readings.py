"""One small set of readings, as people, Windows and spreadsheets save it."""

import gzip
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import beliefwire
from beliefwire import InputError
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario import limits

NAMES = ["Zürich", "007", "NA"]
DAYS = [date(2024, 1, 9), date(2024, 1, 28), date(2024, 2, 3), date(2024, 11, 1)]
VALUES = np.array([[1.5, -2.25, 3.0], [4.125, np.nan, 6.5], [7.0, 8.75, 1009.5], [10.5, 11.0, np.nan]])
LONG = {"agent": "site", "value": "level", "round": "day"}
FRAME = pd.DataFrame(
    [(NAMES[j], DAYS[i], VALUES[i, j]) for i in (2, 0, 3, 1) for j in range(3)], columns=["site", "day", "level"]
)


def long(sep=",", decimal=".", dates="%Y-%m-%d", missing="", **options):
    frame = FRAME.assign(day=[day.strftime(dates) for day in FRAME["day"]])
    return frame.to_csv(index=False, sep=sep, decimal=decimal, na_rep=missing, **options)


def read(source, family="gaussian-mean", graph=None, **options):
    """The agents' names, and their observations by round and agent."""
    sections = {"graph": graph or {"kind": "path"}, "model": {"family": family}}
    plan = make_plan(beliefwire.scenario(observations={"file": source, **options}, **sections))
    return plan.network.names, plan.source.starting_at(1).values[..., 0]


def check(found, names=NAMES):
    assert found[0] == names
    assert_array_equal(found[1], VALUES)


SAVED = {
    "clean": long(),
    "tabs": long("\t"),
    "bars": long("|", missing="NaN"),
    "runs of spaces": long(" ", missing="NA").replace(" ", "   "),
    "semicolons": long(";"),
    "decimal commas": long(";", ","),
    "quoted decimal commas": long(",", ","),
    "thousands": long(";", ",").replace("1009", "1.009"),
    "excel": "\ufeffsep=;\r\n" + long(";", ",", "%d.%m.%Y", "#N/A", lineterminator="\r\n"),
    "old mac": long(lineterminator="\r"),
    "windows-1252": long().encode("cp1252"),
    "utf-16": long("\t").encode("utf-16"),
    "empty rows": "\n,,\n" + long().replace("\n", "\n,,\n\n"),
    "title": "River levels, 2024\nExported by the lab\n\n" + long(),
    "comments": "# gauge export\n" + long() + "# end\n",
    "upper case": long().replace("site,day,level", "SITE, Day ,Level"),
    "quoted": long(quoting=1),
    "day first": long(dates="%d/%m/%Y"),
    "month first": long(dates="%m/%d/%y"),
    "month names": long(dates="%d %b %Y"),
    "times": long(dates="%Y-%m-%dT08:30:00Z"),
    "totals": long() + "Total,,1060.125\nAverage,,106\n",
    "joined files": long().replace("\nZ", "\nsite,day,level\nZ"),
    "units": long().replace("level\n", "level\n,,m3/s\n"),
    "remarks without a title": long().replace("\n", ",\n").replace("8.75,", "8.75,checked"),
    "true minus signs": long().replace("-2.25", "\u22122.25"),
    "a marked file that starts with a sign": "\ufeff# é\n" + long().replace("-2.25", "\u22122.25"),
    "two spellings of an accent": long().replace("ü", "u\u0308", 1),
    "numbered rounds": long(dates="%j"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_of_a_long_table_reads_the_same(write, form):
    check(read(write("data.csv", SAVED[form]), **LONG))


def test_gzip_parquet_workbooks_and_frames_read_the_same(write, tmp_path):
    FRAME.to_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"About": ["this sheet", "has no data"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Levels", index=False, startrow=2, startcol=1)
    zipped = write("data.csv.gz", gzip.compress(long().encode()))
    for source in (zipped, tmp_path / "data.parquet", tmp_path / "data.xlsx", FRAME):
        check(read(source, **LONG))


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "na_rep": "NaN"}])
@pytest.mark.parametrize("title", ["", "Levels\n\n"])
def test_the_wide_layouts(write, style, title):
    wide = pd.DataFrame(VALUES, pd.Index(DAYS, name="day"), NAMES)

    def saved(frame, **options):
        return write("data.txt", title + frame.to_csv(**style, **options))

    check(read(saved(wide.iloc[::-1]), layout="columns", round="day"))
    check(read(saved(wide), layout="columns", ignore=["day"]))
    check(read(saved(wide.T, header=False), layout="rows"))
    check(read(saved(wide.T, header=False, index=False), layout="rows"), ["0", "1", "2"])


def test_streams_of_different_lengths_go_by_file_order(write):
    _, values = read(write("d.csv", "agent,value\na,1\na,2\nb,3\na,4\n"))
    assert_array_equal(values, [[1, 3], [2, np.nan], [4, np.nan]])


@pytest.mark.parametrize(
    ("layout", "text", "names"),
    [
        ("columns", ",a,b,Total\n1,1,2,3\n2,3,4,7\nTotal,4,6,10\n", ["a", "b"]),
        ("columns", "a b\n1,0 2,0\n3,0 4,0\n", ["a", "b"]),
        ("rows", "agent,r1,r2,Mean\na,1,3,2\nb,2,4,3\nSum,3,7,5\n", ["a", "b"]),
        ("rows", "agent,1,2\na,1,3\nb,2,4\n", ["a", "b"]),
        ("rows", "station,2010,2015\na,1,3\nb,2,4\n", ["a", "b"]),
        ("rows", "station,t1,t2\n101,1,3\n102,2,4\n", ["101", "102"]),
    ],
)
def test_margins_are_not_observations(write, layout, text, names):
    found = read(write("d.csv", text), layout=layout)
    assert (found[0], found[1].tolist()) == (names, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    "days",
    [
        "Dec-23 Jan-24 Feb-24",
        "9.2023 10.2023 1.2024",
        "2023.9 2023.10 2024.1",
        "2023.09 2023.1 2023.11",
        "0.25 0.5 0.75",
        "30/1 2/2 1/3",
        "31/12/61 31/12/78 31/12/99",
        "31/12/99 31/12/05 31/12/40",
        "Jan-55 Jan-85 Jan-15",
    ],
)
def test_dates_without_a_day_a_year_or_a_century(write, days):
    text = "agent,t,value\n" + "".join(f"a,{day},{n}\n" for n, day in enumerate(days.split()))
    assert read(write("d.csv", text), round="t")[1][:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("decimal", [{}, {"decimal": ","}])
def test_a_workbook_mixes_true_numbers_with_decimal_commas(tmp_path, decimal):
    pd.DataFrame({"agent": "a", "value": [1.234, "2,5"]}).to_excel(tmp_path / "d.xlsx", index=False)
    assert read(tmp_path / "d.xlsx", **decimal)[1][:, 0].tolist() == [1.234, 2.5]


def test_columns_may_be_named_by_decimals_that_are_in_the_graph(write):
    graph = {"file": write("g.csv", "from,to\n0.5,1.5\n")}
    names, values = read(write("d.csv", "1.5,0.5\n7,8\n"), graph=graph, layout="columns")
    assert (names, values.tolist()) == (["0.5", "1.5"], [[8, 7]])


def test_whole_numbers_with_a_point_name_no_columns(write):
    _, values = read(write("d.csv", "0.0,1\n0.5,2\n"), graph={"kind": "path", "n": 2}, layout="columns")
    assert values.tolist() == [[0, 1], [0.5, 2]]


def test_a_row_that_is_taken_for_a_comment_is_reported(write):
    observations = {"file": write("d.csv", "agent,value\na,1\n# 2,5\n")}
    scenario = beliefwire.scenario(observations=observations, graph={"kind": "path"}, model={"family": "poisson"})
    assert "skipped 1 comment line(s) of d.csv" in make_plan(scenario).notes


def test_outcomes_in_words(write):
    words = ["Y", "n", "TRUE", "False", "yes", "No", "1", "0.0"]
    _, values = read(write("d.csv", "agent,value\n" + "".join(f"a,{word}\n" for word in words)), "bernoulli")
    assert values[:, 0].tolist() == [1, 0] * 4


@given(
    values=st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=8),
    style=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), (" ", ".")]),
)
def test_numbers_survive_any_style(tmp_path_factory, values, style):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    pd.DataFrame({"agent": "a", "value": values}).to_csv(path, sep=style[0], decimal=style[1], index=False)
    assert read(path)[1][:, 0].tolist() == values


@pytest.mark.parametrize(
    ("text", "options", "cause", "cure", "expected"),
    [
        ("a,3/4/2024,1\na,4/3/2024,2", {"round": "day"}, "day/month or month/day", {"day_first": True}, [2, 1]),
        ('a,1,"1,234"\na,2,"2,500"', {}, "decimal comma or thousands", {"decimal": "."}, [1234, 2500]),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cure(write, text, options, cause, cure, expected):
    path = write("d.csv", f"agent,day,value\n{text}\n")
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        read(path, **options)
    assert read(path, **options, **cure)[1][:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("agent,value\na,1\n\na,abc\n", {}, "line 4, column 'value': 'abc' is not a number"),
        ("agent,value\na,1\na,inf\n", {}, "line 3"),
        ("agent,value\na,1\na,-1\n", {"family": "poisson"}, "line 3: the value -1 of agent 'a' is outside the support"),
        ("agent,value\na,2\n", {"family": "bernoulli"}, "line 2.*outside the support"),
        ("agent,valeu\na,1\n", {}, "no column 'value'. Did you mean 'valeu'"),
        ("agent,value\na,1\na,2,5\n", {}, "line 3 has more cells than the header"),
        ("agent;value\na;950\na;1.200\n", {}, "line 3.*decimal point or thousands"),
        ("agent,t,value\na,23-12-31,1\na,24-01-01,2\n", {"round": "t"}, "year first or last"),
        ("a,1,-\nb,3,4\n", {"layout": "rows"}, "line 1.*'-' is not a number"),
        ("t1,t2,id\n1,3,101\n2,4,102\n", {"layout": "rows"}, "'id' may hold names.*observations.agent"),
        ("agent,value\n", {}, "no rows"),
        ("Day,a,b\n1,5,6\n", {"layout": "columns"}, "list the column 'Day' in observations.round"),
        ("agent,value\n,1\na,2\n", {}, "line 2: column 'agent' is empty"),
        (
            "agent,t,value\na,1,1\na,1,2\n",
            {"round": "t", "repeats": "refuse"},
            "line 3 has the same agent and round as line 2",
        ),
        ("agent;value\na;1,5\na;2.25\na;3,5\n", {}, "line 3.*mixes decimal marks"),
    ],
)
def test_bad_data_is_refused_with_its_line(write, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(write("d.csv", text), **options)


def test_a_name_that_is_not_in_the_graph_shows_near_matches(write):
    graph = {"file": write("g.csv", "source,target\nZurich,007\n007,NA\n")}
    with pytest.raises(InputError, match=r"'Zürich' is in the data but not in the graph.*Did you mean 'Zurich'"):
        read(write("d.csv", long()), graph=graph, **LONG)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "huge.csv")
