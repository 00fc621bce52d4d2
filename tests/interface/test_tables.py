"""Reading CSV files. The Kalman filter stands behind most of these, since it is exact."""

import datetime
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness import assert_close, dataset, nestor, refuses, summary, write

KALMAN = "filter nile.yaml --set filter.method=kalman --set data=saved.csv --force"
NILE = -638.8124474284


def nile_rows():
    return [line.split(",") for line in Path("nile.csv").read_text().splitlines()[1:]]


def save(header, form):
    """The Nile, with each row as a format of its index, year and flow."""
    rows = (form.format(i=i, year=year, flow=flow) for i, (year, flow) in enumerate(nile_rows()))
    Path("saved.csv").write_text("\n".join([header, *rows, ""]))


def resave(*replacements):
    """The Nile after some regular expressions, each with its replacement."""
    text = Path("nile.csv").read_text()
    for pattern, replacement in zip(replacements[::2], replacements[1::2], strict=True):
        text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
        assert count > 0
    Path("saved.csv").write_bytes(text.encode())


def gives(expected, options=""):
    result = summary(f"{KALMAN} {options}")
    assert_close(result["log_likelihood"], expected, 1e-8)
    return result


HARMLESS = {
    "byte-order mark": (r"\A", "\ufeff"),
    "CRLF": (r"\n", "\r\n"),
    "CR": (r"\n", "\r"),
    "no last line break": (r"\n\Z", ""),
    "quotes": (r"([^,\n]+)", r'"\1"'),
    "spaces": (r"([^,\n]+)", r" \1  "),
    "spaces and quotes": (r"([^,\n]+)", r' " \1" '),
    "letter case": ("year,flow", "Year,FLOW"),
    "semicolons": (",", ";"),
    "tabs": (",", "\t"),
    "decimal commas": (",", ";", r"(\d)$", r"\1,0"),
    "an empty last column": (r"(.)$", r"\1,"),
    "trailing separators": (r"(\d)$", r"\1,"),
    "empty rows": ("^1875", "\n,\n \n1875"),
    "a title with commas": (r"\A", "The Nile at Aswan, 1871-1970\n\n"),
    "a title that is a column's name": (r"\A", "Flow\n"),
    "a title that is a year": (r"\A", "1970\n"),
    "a logger's preamble": (r"\A", "Station,1234\nExported,2024-02-29\n"),
    "Excel's separator": (r"\A", 'sep=;\n"The ""Nile""";;\n'),
    "NumPy's header": (r"\A", "# "),
    "a comment": ("^1878", "# the dam was built\n1878"),
    "a row commented out above the header": (r"\A", "# 1870,1000\n"),
    "notes over two lines": ("flow", "flow,note", r"(\d)$", r'\1,"a, b\nc"'),
    "one exponent": ("^1871,1120", "1871,11.2e2"),
    "exponents": (r"(\d)$", r"\1e0"),
}


@pytest.mark.parametrize("form", HARMLESS)
def test_a_file_as_people_save_it_gives_the_clean_result(form):
    resave(*HARMLESS[form])
    assert gives(NILE)["rows"] == 100


@pytest.mark.parametrize("form", HARMLESS)
def test_a_wrong_name_gets_one_message_however_the_file_is_saved(form):
    resave(*HARMLESS[form])
    lines = Path("saved.csv").read_text().splitlines()
    header = next(i for i, line in enumerate(lines, 1) if "year" in line.lower())
    refuses(
        f"(?i)^saved.csv:{header}: there is no column 'DV' .*the header has year, flow",
        f"{KALMAN} --set data.columns.flow=DV",
    )


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("text", "line", "names"),
    [
        ("hours;DV\n0;0,4\n1;2,5\n1,5;3,25\n2;3\n", 1, "hours, DV"),
        ("hours\tDV\n0\t0,4\n1,5\t3,25\n2\t3\n", 1, "hours, DV"),
        ("hours;DV, mg/l\n0;0,4\n1,5;3,25\n2;3\n", 1, "hours, DV, mg/l"),
        ("hours;2023;2024\n0;0,4;1\n1,5;3,25;2,5\n2;3;1\n", 1, "hours, 2023, 2024"),
        ("ID;hours;DV\nAnn;0;0,4\nLee, B, Jr;1,5;3,25\nAnn;2;3\n", 1, "ID, hours, DV"),
        ("0;0,4\n1,5;3,25\n2;3\n", 1, "0, 0,4"),
        ("The Nile, Aswan, Egypt\nyear,DV\n1871,1120\n1872,1160\n", 2, "year, DV"),
        ("The Nile, Aswan\nyear,DV\n1871,1120\n1872,1160\n", 2, "year, DV"),
        ("Flow\nyear,DV\n1871,1120\n1872,1160\n", 2, "year, DV"),
        ("Quantity,flow\nyear,DV,note\n1871,1120,ok\n1872,1160,\n", 2, "year, DV, note"),
        ("year,name,value\n1871,flow,1120\n1872,flow,1160\n", 1, "year, name, value"),
    ],
)
def test_the_header_is_found_without_the_right_names(text, line, names):
    Path("saved.csv").write_text(text)
    refuses(f"^saved.csv:{line}: there is no column 'flow' .*the header has {names}$", KALMAN)


THOUSANDS = (r"\b1(\d\d\d)$", r"1.\1")
WRONG = [
    (("flow", "flwo"), "1: there is no column 'flow' .*year, flwo"),
    (("year,flow\n", ""), "1: there is no column 'flow'"),
    ((",", " "), "1: .*Separate columns with commas"),
    (("^.*,", ""), "1: the first column must be the time"),
    (("(,.*)", r"\1\1"), "1: columns 2 and 3 are both named"),
    ((r"^\d.*\n", ""), "1: there are no rows"),
    ((r".*\n", ""), "1: this file is empty"),
    (("^1873", "1860"), "4: the time 1860 is earlier than 1872, on line 3"),
    ((r"(?s)^1871.*", "-1e308,1\n1e308,1\n"), "3: the times are too far apart"),
    (("^1873", ""), "4: '' in the column year is not a time"),
    (("^1873", "."), r"4: '\.' in the column year is not a time"),
    (("^1871", "01/02/1871"), "2: .* is not a time"),
    (("^1873.*\n", ""), "4: this row comes 2 after the last.*set time.step"),
    (("^1873,.*", "1873"), "4: this row has 1 value,"),
    (("^(1873.*)", r"\1,5"), "4: this row has 3 values"),
    (("^1871,.*", "1871", r"\A", "The Nile, Aswan\n"), "3: this row has 1 value, .* on line 2"),
    ((r"(\d)$", r"\1,5", r"\A", "The Nile\n1970\n"), "4: this row has 3 values, .* on line 3"),
    (("flow", "flwo", "^(1873.*)", r"\1,5"), "4: this row has 3 values, .* on line 1"),
    (("flow", "flow\nAD,m3/s"), "2: 'm3/s' in the column flow"),
    (("^1873,", '1873,"'), "4: a quote here is not closed"),
    (("^1873,.*", "1873,n.a."), "4: 'n.a.' in the column flow is not a finite number"),
    (("^1873,.*", "1873,1/2"), "4: '1/2' in the column flow"),
    (("^1873,.*", "1873,<500"), "4: '<500' .* is not missing"),
    (("^1873,.*", "1873,inf"), "4: 'inf' in the column flow"),
    (("^1873", "#REF!"), "4: '#REF!' in the column year is not a time"),
    (("^1873,.*", "#REF!"), "4: this row has 1 value"),
    ((",", ";", "^1873;.*", "1873;1,120"), "4: .*thousands or decimals"),
    ((",", ";", "^1873;.*", "1873;1.120"), "4: .*thousands or decimals"),
    # Marks of thousands, whatever the separator, and whatever other columns hold.
    (THOUSANDS, "2: .*thousands or decimals"),
    ((*THOUSANDS, ",", "\t"), "2: .*thousands or decimals"),
    ((*THOUSANDS, ",", ";", r"(\d)$", r"\1;0.5", "flow", "flow;rain"), "2: .*thousands or dec"),
    ((r",\d+$", ",1.234", ",", "\t", r"(\d)$", "\\1\t21,5", "flow", "flow\tair"), "2: .*thousands"),
    # Exports that have been joined.
    (("^1931", "year,flow\n1931"), "62: 'flow' in the column flow .* a second header"),
    (
        ("^1931", "year,flow,note\n1931", r"^(19[4-9].*|193[1-9].*)", r"\1,ok"),
        "2: .*looks like data",
    ),
    (("year,flow\n", "", "^1931", "year,flow\n1931"), "1: .*looks like data, .* on line 61"),
    ((r"^(18.*),", r"\1;", "year,flow\n", "", "^1900", "year,flow\n1900"), "1: .*looks like data"),
    ((r"(.)$", r"\1,ok", r"\A", "1870,1000,ok\n"), "1: .*looks like data"),
]


@pytest.mark.sanitized
@pytest.mark.parametrize(("replacements", "message"), WRONG)
def test_what_is_ambiguous_or_wrong_names_its_line(replacements, message):
    resave(*replacements)
    refuses(f"^saved.csv:{message}", KALMAN)


def test_a_file_that_is_not_there_or_not_text_is_refused():
    refuses("cannot read saved.csv", KALMAN)
    Path("saved.csv").write_text(Path("nile.csv").read_text(), encoding="utf-16")
    refuses("^saved.csv:1: this is not plain text", KALMAN)


@pytest.mark.parametrize(("mark", "name"), [(".", "point"), (",", "comma")])
def test_the_run_file_can_settle_the_decimal_mark(mark, name):
    Path("saved.csv").write_text(f"year;flow\n1871;1{mark}120\n")
    refuses(f"set data.decimal to {name}", KALMAN)
    exact = stats.norm.logpdf(1.12, 1100, np.sqrt(200**2 + 15099))
    gives(exact, f"--set data.decimal={name}")
    other = "point" if name == "comma" else "comma"
    refuses("is not a finite number", f"{KALMAN} --set data.decimal={other}")


def test_three_decimals_between_tabs_or_commas_are_decimals():
    for separator in ",\t":
        Path("saved.csv").write_text(f"year{separator}flow\n1871{separator}1.120\n")
        gives(stats.norm.logpdf(1.12, 1100, np.sqrt(200**2 + 15099)))


def test_missing_values_are_skipped():
    blanks = ["", "NA", "NaN", "#N/A", "."]
    rows = [
        f"{year},{blanks[i % 5] if 20 <= i < 40 or 60 <= i < 80 else flow}"
        for i, (year, flow) in enumerate(nile_rows())
    ]
    write("saved.csv", "\n".join(["year,flow", *rows]))
    gives(-386.8537947329)


def test_a_blank_first_row_is_an_earlier_start():
    resave("^1871,.*", "1871,")
    blank = summary(KALMAN)["log_likelihood"]
    resave("^1871,.*\n", "")
    gives(blank, "--set time.start=1871")


@pytest.mark.parametrize(
    ("header", "form", "column"),
    [
        ("index,t,flow", "{i},{year},{flow}", "t"),
        ("Unnamed: 0,year,flow", "{i},{year},{flow}", "year"),
        (",flow,Time (years)", "{i},{flow},{year}", "Time (years)"),
        ("row,time,flow", "{i},{year},{flow}", "time"),
        ("flow,year", "{flow},{year}", "year"),
        ("year,flow,count", "{year},{flow},{i}", "year"),
        ("year,T,flow", "{year},{i},{flow}", "year"),
        ("time,day,flow", "{year},{i},{flow}", "time"),
        ("Jahr,flow,rain", "{year},{flow},{flow}", "Jahr"),
    ],
)
def test_the_only_column_that_can_be_the_time_is_taken_and_named(header, form, column):
    save(header, form)
    result = gives(NILE)
    assert (result["time_column"], result["rows"], result["step"]) == (column, 100, 1)
    assert_close(dataset("nile.filter.h5", "/states/time"), np.arange(1871, 1971))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        (",Jahr,flow", "{i},{year},{flow}"),
        ("sample,Jahr,flow", "{i},{year},{flow}"),
        ("sample,t,flow", "{i},{year},{flow}"),
        ("day,year,flow", "{i},{year},{flow}"),
        ("day,time,flow", "{i},{year},{flow}"),
        ("index,day,year,flow", "{i},{i},{year},{flow}"),
        ("index,when,flow", "{i},1/1/{year},{flow}"),
        ("id,year,flow", "{flow},{year},{flow}"),
    ],
)
def test_the_time_is_not_guessed_among_two_columns(header, form):
    save(header, form)
    refuses("^saved.csv:1: the time may be .* or .*time.column", KALMAN)
    if "{year}," in form.removeprefix("{i},1/1/{year},"):
        name = header.split(",")[form.split(",").index("{year}")]
        assert gives(NILE, f"--set time.column={name.upper()}")["time_column"] == name


@pytest.mark.parametrize("header", ["Subject,visit,flow", "year,part,flow"])
def test_a_first_column_whose_ties_another_breaks_is_not_taken_for_the_time(header):
    write("saved.csv", f"{header}\n1,1,900\n1,2,950\n2,1,1000\n2,2,990\n")
    refuses("^saved.csv:1: the time may be", KALMAN)


def test_the_table_names_the_time_the_rows_and_the_step():
    printed = nestor("filter nile.yaml --set filter.method=kalman --set time.step=0.5").stdout
    assert re.search(
        r"100 rows of nile.csv, timed by the column 'year', .* at most 0\.5\n", printed
    )


def test_dates_are_days():
    def save_dates(form):
        days = (datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in range(100))
        rows = (
            form.format(i, day, row[1])
            for i, (day, row) in enumerate(zip(days, nile_rows(), strict=True))
        )
        write("saved.csv", "\n".join(["day,date,flow" if "{0}" in form else "date,flow", *rows]))

    save_dates("{0},{1},{2}")
    assert gives(NILE)["time_column"] == "day"
    save_dates("{1},{2}")
    gives(NILE)
    assert_close(dataset("nile.filter.h5", "/states/time"), np.arange(19723, 19823))
    save_dates("{1}T01:30:00+01:30,{2}")
    gives(NILE, "--set time.start=2024-01-01")
    refuses("times are dates, so write time.start as one", f"{KALMAN} --set time.start=0")
    write("saved.csv", Path("saved.csv").read_text().replace("01-03", "02-30"))
    refuses("^saved.csv:4: .* is not a time", KALMAN)


def test_columns_may_have_other_names_than_the_fields():
    save("ID,TIME,DV,flow", "1,{year},{flow},0")
    named = "--set data.group=ID --set data.columns"
    assert gives(NILE, f"{named}.flow=DV")["time_column"] == "TIME"
    refuses("no column 'CP' for the model's flow", f"{KALMAN} {named}.flow=CP")
    refuses("reads no 'flwo' .*did you mean 'flow'", f"{KALMAN} {named}.flwo=DV")
    refuses("'flow' needs the name of 1 column", f"{KALMAN} {named}.flow=[DV,ID]")
    refuses("columns must pair", f"{KALMAN} {named}=DV")


def test_series_are_independent():
    save("river,year,flow", "white,{year},{flow}\nblue,{year}.5,{flow}")
    result = gives(2 * NILE, "--set data.group=river")
    assert (result["series"], result["rows"]) == (2, 200)
    refuses("there is no column 'lake' for data.group", f"{KALMAN} --set data.group=lake")
    write("saved.csv", Path("saved.csv").read_text().replace("white,1872", "White.,1872"))
    done = nestor(f"{KALMAN} --set data.group=river --set time.step=1")
    assert "'White.' and 'white' are taken as two series" in done.stderr


def test_a_closing_row_of_totals_is_not_taken_for_a_series():
    save("river,year,flow", "total,{year},{flow}")
    gives(NILE, "--set data.group=river")
    write("saved.csv", Path("saved.csv").read_text() + "Grand Total,192050,91935\n")
    refuses("^saved.csv:102: .*seems to sum up the others", f"{KALMAN} --set data.group=river")


def test_series_that_are_not_named_are_pointed_out():
    save("year,flow", "{year},{flow}\n{year},{flow}")
    assert re.search("repeated in 100 of the rows.*data.group", nestor(KALMAN).stderr)
    write("saved.csv", Path("nile.csv").read_text() + "1871,1000\n")
    refuses("^saved.csv:102: the time 1871 is earlier .*group", KALMAN)


def test_rows_without_a_state_need_no_time():
    run = "filter line.yaml --force --set data=rows.csv"
    run += " --set 'parameters={intercept: 1, slope: 2, noise: 1}'"
    exact = stats.norm.logpdf([0, 0.5, 0]).sum()
    write("rows.csv", "height,place\n1,0\n3.5,1\n,\n-1,-1\n")
    assert_close(summary(run)["log_likelihood"], exact, 1e-6)
    # Two columns could be the time, but the model does not read it.
    write("rows.csv", "plot,year,height,place\n1,2001,1,0\n2,2002,3.5,1\n3,2004,-1,-1\n")
    assert_close(summary(run)["log_likelihood"], exact, 1e-6)


def test_a_model_with_no_state_that_reads_the_time_gets_the_right_one():
    write(
        "fading.c",
        """
        #include <nestor/model.h>
        OBSERVATION(level[2]);
        OBSERVE {
            sample(y->level[0], normal(t > 5 ? 1 : 2, 1));
            sample(y->level[1], normal(0, 1));
        }
        """,
    )
    write("fading.yaml", "{model: fading.c, data: {file: rows.csv, columns: {level: [a, b]}}}")
    run = "filter fading.yaml --force"
    write("rows.csv", "a,b,t\n1,0,8\n2,0,4\n")
    assert_close(summary(run)["log_likelihood"], 4 * stats.norm.logpdf(0), 1e-6)
    write("rows.csv", "a,b,Zeit\n2,0,4\n1,0,8\n")
    refuses("the time may be the row's number or the column 'Zeit'", run)
    counted = summary(f"{run} --set time.column=none")["log_likelihood"]
    assert_close(counted, 4 * stats.norm.logpdf(0) - 0.5, 1e-6)
    write("rows.csv", "sample,hours,a,b\n1,8,1,0\n2,4,2,0\n")
    refuses("the time may be the column 'sample' or the column 'hours'", run)
    refuses("would both be read from the column a", f"{run} --set data.columns.level=[a,a]")


def test_short_rows_below_the_right_header_are_blamed_and_not_taken_for_it():
    rows = "".join(f"{1871 + i},{1100 + i},north,{'' if i else 'ok'},bob\n" for i in range(4))
    write("nile.csv", "year,flow,site,note,who,depth\n" + rows)
    refuses("nile.csv:2: this row has 5 values", "filter nile.yaml")
