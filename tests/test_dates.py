"""Days as people write them."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.dates import Order, read_date

DAYS = st.dates(date(2000, 1, 1), date(2068, 12, 31))
PLAIN = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%-m.%-d", "%Y%m%d", "%Y_%m_%d", "%d %b %Y", "%-d %B %Y", "%B %-d, %Y", "%d-%b-%y"]
PLAIN += ["%A, %B %d, %Y", "%a %d %b %Y", "%d%b%Y", "%Y:%m:%d", "%Y年%-m月%-d日"]
TWO_WAYS = {Order.DAY_FIRST: ["%d/%m/%Y", "%-d.%-m.%Y", "%d-%m-%y"], Order.MONTH_FIRST: ["%m/%d/%Y", "%-m/%-d/%y"]}
TIMES = st.sampled_from(["", " 09:05", " 23:59:59", "T23:30:00-08:00", "T00:10:00.123Z", " 9:05 PM", " 10:00 UTC"])


@given(DAYS, st.sampled_from(PLAIN), TIMES)
def test_a_date_that_can_mean_one_day_gives_it(day, form, time):
    assert read_date(day.strftime(form) + time).day() == day


@given(DAYS, st.sampled_from(list(Order)), st.data(), TIMES)
def test_a_date_that_can_mean_two_gives_none_until_its_order_is_known(day, order, data, time):
    written = read_date(day.strftime(data.draw(st.sampled_from(TWO_WAYS[order]))) + time)
    assert written.day(order) == day
    assert written.day() == (day if day.day > 12 or day.day == day.month else None)


@pytest.mark.parametrize("text", ["3rd March 2027", "3. März 2027", "3 de marzo de 2027", "46449", "20270303_101500"])
def test_other_languages_and_spreadsheets_serial_numbers(text):
    assert read_date(text).day() == date(2027, 3, 3)


@pytest.mark.parametrize("text", ["31/02/2027", "March 2027", "3 March", "yesterday", "2027", "3 jui 2027", "1/2/3/4"])
def test_what_is_no_whole_day_is_not_completed(text):
    assert not read_date(text).is_a_date


@given(st.text("0123456789 ./-:,TZjanpm²٣"))
def test_nothing_raises(text):
    assert all(day is None or 1950 <= day.year < 2100 for day in read_date(text))
