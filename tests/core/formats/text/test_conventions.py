"""What is decided for a whole file: the order of dates, the marks in numbers, the unit of times."""

import gzip
from datetime import UTC, datetime

import pytest

from fogward_core.errors import InputError
from tests.flow_texts import FLOW, json_lines, read_text, table, zeek_tsv

MARCH_12 = datetime(2026, 3, 12, tzinfo=UTC).timestamp()
DAY = 86_400


@pytest.fixture
def column(tmp_path):
    def read(name, cells, **dialect):
        text = table((FLOW | {name: cell} for cell in cells), **dialect)
        flows, skips = read_text(tmp_path / "flows.csv", gzip.compress(text.encode(), 1))
        return [flow[name] for flow in flows], skips

    return read


def spelled(times, form):
    return [f"{datetime.fromtimestamp(at, UTC):{form}}" for at in times]


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"])
def test_the_last_row_of_a_long_file_decides_the_order_for_the_first(column, form):
    times = [MARCH_12 + 7 * n for n in range(7000)] + [MARCH_12 + 1.5 * DAY]
    assert column("start", spelled(times, form)) == (times, [])


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m-%d-%y %I:%M %p", "%d/%m/%y %H:%M"])
def test_rows_that_run_past_midnight_decide_the_order(column, form):
    times = [MARCH_12 - 60, MARCH_12 + 60]
    assert column("start", spelled(times, form)) == (times, [])


@pytest.mark.parametrize(
    ("form", "days"),
    [
        ("%d.%m.%y %H:%M", [0, 5]),
        ("%y.%m.%d %H:%M", [0, 5]),
        ("%y.%m.%d %H:%M", [294, 295]),
        ("%d/%m/%y %H:%M", [1, 2]),
        ("%y-%m-%d %H:%M", [0, 1]),
        ("%d/%m/%Y %H:%M", [-9, -1, 0]),
        ("%m/%d/%Y %H:%M", [-9, -1, 0]),
    ],
)
def test_the_order_is_that_in_which_the_days_follow_each_other_or_share_a_year(column, form, days):
    times = [MARCH_12 + (day + 0.5) * DAY for day in days]
    assert column("start", spelled(times, form)) == (times, [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("mark", ["\xa0", "\u2019"])
def test_thousands_are_read_in_each_encoding_that_excel_saves(tmp_path, encoding, mark):
    text = table([FLOW | {"src_bytes": f"12{mark}345", "note": "caf\xe9"}], delimiter=";")
    [flow], skips = read_text(tmp_path / "flows.csv", text.encode(encoding))
    assert (flow["src_bytes"], skips) == (12_345, [])


def test_a_file_that_nothing_decides_is_refused_whole(column):
    with pytest.raises(InputError, match=r"12/03/2026 is ambiguous \(2026-03-12 or 2026-12-03\)"):
        column("start", ["03/03/2026 10:00", "12/03/2026 10:00"])
    with pytest.raises(InputError, match=r"26.02.28 is ambiguous \(2026-02-28 or 2028-02-26\)"):
        column("start", ["26.02.28 10:00", "26.02.28 11:00"])


def test_a_date_against_the_order_of_its_file_is_damage(column):
    starts, [why] = column("start", ["13/03/2026 0:00", "03/14/2026 0:00", "12/03/2026 0:00"])
    assert starts == [MARCH_12 + DAY, MARCH_12]
    assert "not day first" in why


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["46093", "46093.125", "46094.5"], ","), (["46.093,000", "46093,125", "46094,5"], ";")],
)
def test_day_numbers_are_dates(column, cells, separator):
    times = [MARCH_12, MARCH_12 + DAY / 8, MARCH_12 + 1.5 * DAY]
    assert column("start", cells, delimiter=separator) == (times, [])


def test_a_day_number_among_dates_is_one_too(column):
    assert column("start", ["2026-03-12 00:00", "46093", "2026-03-12 00:00"]) == (
        [MARCH_12] * 3,
        [],
    )


@pytest.mark.parametrize("first_rows", [1, 3000])
def test_a_joined_table_with_other_columns_does_not_decide_the_unit(tmp_path, first_rows):
    row = FLOW | {"start": "46093.51042"}
    text = table([row] * first_rows) + table([dict(reversed(row.items()))] * 3000)
    flows, _ = read_text(tmp_path / "flows.csv", text)
    assert {round(flow["start"]) for flow in flows} == {MARCH_12 + 44_100}


@pytest.mark.parametrize(
    ("decimals", "gap"), [(5, 7), (5, 3607), (6, 7), (6, 907), (8, 607), (11, 3607)]
)
def test_day_numbers_are_known_by_their_digits_or_by_how_close_they_lie(column, decimals, gap):
    times = [MARCH_12 + gap * n for n in range(50)]
    starts, skips = column("start", [f"{at / DAY + 25_569:.{decimals}f}" for at in times])
    assert (starts, skips) == (pytest.approx(times, abs=0.5, rel=0), [])


@pytest.mark.parametrize(
    "cells",
    [
        ["46093", "46094"],
        ["46093.125", "46193.125"],
        ["46093.510417", "46095.520833"],
        ["46093.123", "46093.521"],
        [46093 + n / 1e3 for n in range(2000)],
    ],
)
def test_numbers_that_may_be_days_or_seconds_are_refused(column, cells):
    with pytest.raises(InputError, match="day numbers, or seconds since 1970"):
        column("start", cells)


def test_numbers_that_are_all_dates_are_refused(column):
    with pytest.raises(InputError, match="20250615 may be dates without a time of day"):
        column("start", ["20250615", "20250615", "20250616"])
    assert column("start", ["20250615", "20250642"])[0] == [20250615, 20250642]


@pytest.mark.parametrize(
    ("write", "starts"),
    [
        (table, [19.981745, 46093.125]),
        (table, [46093.125, 49693.125]),
        (table, [46093.123456, 46093.500001, 46110.25]),
        (table, [round(40000 + n * 0.011, 3) for n in range(100)]),
        (table, [round(40000 + n * 1e-5, 5) for n in range(4000)] + [40400.5] * 5),
        (zeek_tsv, [46093.125, 46093.5]),
        (json_lines, [46093.125, 46093.5]),
    ],
)
def test_a_clock_that_began_in_1970_is_left_alone(tmp_path, write, starts):
    flows, _ = read_text(tmp_path / "log", write([FLOW | {"start": at} for at in starts]))
    assert [flow["start"] for flow in flows] == starts


@pytest.mark.parametrize(
    "cell",
    [
        "1,700,000,000.25",
        "1.700.000.000,25",
        "1 700 000 000,25",
        "1'700'000'000.25",
        "1,70,00,00,000.25",
        "1.70000000025E+09",
        "1700000000,25",
    ],
)
def test_unix_seconds_in_the_spellings_of_spreadsheets(column, cell):
    assert column("start", [cell]) == ([1700000000.25], [])


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("duration", ["1,500", "0.25"], [1500, 0.25]),
        ("duration", ["1,500", "0,25"], [1.5, 0.25]),
        ("duration", ["1.500", "0,25"], [1500, 0.25]),
        ("duration", ["1.500", "1E-06", "0:01:02.5"], [1.5, 1e-6, 62.5]),
        ("dst_bytes", ["2.000", "2.268"], [2000, 2268]),
        ("dst_bytes", ["2,000", "2,268.00", "1e+05", "2.268E+03"], [2000, 2268, 100000, 2268]),
    ],
)
def test_other_cells_tell_what_a_mark_means(column, name, cells, values):
    assert column(name, cells) == (values, [])


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("start", "1.7E+09"),
        ("start", "1.70001e+09"),
        ("start", "1.7E+009"),
        ("dst_bytes", "1.2E+11"),
    ],
)
def test_scientific_notation_that_has_lost_digits_is_damage(column, name, cell):
    values, [why] = column(name, [cell])
    assert values == []
    assert "rounded by scientific notation" in why


def test_ids_that_a_spreadsheet_has_rounded_still_tell_flows_apart(tmp_path):
    first = FLOW | {"id": "6,92437571739671E+018", "phase": "update", "handshake": "WAHR"}
    rows = first, first | {"duration": 9, "phase": "end"}, first | {"src_port": 1}
    flows, skips = read_text(tmp_path / "flows.csv", table(rows, delimiter=";"))
    assert (skips, [flow["handshake"] for flow in flows]) == ([], [True] * 3)
    assert flows[0]["id"] == flows[1]["id"] != flows[2]["id"]
