import pytest

from fogward_core.errors import InputError
from fogward_core.formats.text.times import parse_time, time_column


@pytest.mark.parametrize(
    "text",
    [
        "1700000000",
        "1700000000,0",
        "2023-11-14T22:13:20Z",
        "2023-11-15T00:13:20.000000+0200",
        "2023-11-14 22:13:20",
        "2023-11-14 22:13:20 UTC",
        "2023/11/14 22:13:20.000000",
        "11/14/2023 10:13:20 PM",
        "11/15/2023 12:13:20 am +02:00",
        "14/11/2023 22:13:20",
        "14.11.2023 22:13:20,000",
        "11/14/23 22:13:20",
        "14-Nov-2023 22:13:20",
        "November 14, 2023, 22:13:20",
        "November 14, 2023 at 10:13:20\u202fPM",
        "14/11/2023 10:13:20 p. m.",
        "14.11.2023 22.13.20",
        "2023/11/14 下午 10:13:20",
        "2023. 11. 14. 오후 10:13:20",
        "2023年11月14日 22:13:20",
        "11/14/2023-22:13:20.000000",
        "Tue Nov 14 22:13:20 UTC 2023",
        "2023-11-14 23:13:20 UTC+1",
        "2023-11-14 23:13:20 +0100 CET",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_time(text) == 1700000000


@pytest.mark.parametrize("text", ["1.2.1970 0:00", "1970/2/1 0:00", "1 Feb 70 12:00 AM"])
def test_dots_a_leading_year_and_a_named_month_settle_the_order(text):
    assert parse_time(text) == 31 * 86400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024 10:00", r"ambiguous date \(2024-01-02 or 2024-02-01\)"),
        ("14/11/23 10:00", "ambiguous date"),
        ("13:20.3", "neither"),
        ("2023/11/14 晚上 10:13:20", "neither"),
        ("2023-11-14", "neither"),
        ("31/02/2024 10:00", "neither"),
        ("14/11/2023 25:00", "neither"),
        ("1969-12-31 23:00", "not between"),
        ("1 " * 30_000 + ":", "neither"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_one_moment_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text)


@pytest.mark.parametrize("cells", [["1700000000.25", " 0"], ["2023-11-14T22:13:20.5Z"]])
def test_a_column_read_at_once_agrees_with_its_cells(cells):
    assert time_column(cells).tolist() == [parse_time(cell.strip()) for cell in cells]


@pytest.mark.parametrize("odd", ["", "-1", "nan", "inf", "1e12", "1,5", "2023-11-14T22:13:20Z"])
def test_one_odd_cell_leaves_a_column_of_numbers_to_be_read_cell_by_cell(odd):
    assert time_column(["1700000000", odd]) is None
