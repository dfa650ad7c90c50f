from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.cli.main import build_app
from perdure.core.errors import UsageError
from perdure.core.schedules import Schedule, moment, zone_named

NOW = datetime(2026, 10, 23, 7, tzinfo=UTC)
ZONES = ["Europe/Berlin", "America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Santiago"]


def times(text, zone, after, count):
    start = moment(after, zone_named(zone))
    schedule = Schedule.parse(text, zone, start)
    return [schedule.shown(time) for time in islice(schedule.after(start), count)]


def test_cron_next_keeps_the_wall_clock_over_a_clock_change(capsys):
    line = ["cron", "next", "0 9 * * 1-5", "--tz", "Europe/Berlin", "--after", "2026-10-23 09:00", "--count", "1"]
    build_app()([*line, "--json"], result_action="return_value")
    assert capsys.readouterr().out == '["2026-10-26T09:00:00+01:00"]\n'


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("line", ["30 1 * * *", "30 2 * * *", "30 0 * * *"])
def test_a_daily_job_fires_once_on_each_day_of_the_year(line, zone):
    days = Counter(time[:10] for time in times(line, zone, "2026-01-01T00:00", 365))
    assert (len(days), max(days)) == (365, "2026-12-31")


def test_the_second_pass_of_a_repeated_hour_does_not_fire_again():
    assert times("30 1 * * *", "America/New_York", "2026-11-01T01:10-05:00", 1) == ["2026-11-02T01:30:00-05:00"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("every 1h30m", ["2026-10-23T10:30", "2026-10-23T12:00"]),
        ("Every 2 Days", ["2026-10-25T08:00", "2026-10-27T08:00"]),
        ("every hour", ["2026-10-23T10:00", "2026-10-23T11:00"]),
        ("in 20 minutes", ["2026-10-23T09:20"]),
        ("30m", ["2026-10-23T09:30"]),
        ("2026-12-24 18:00", ["2026-12-24T18:00"]),
        ("2026-12-24T18:00:00Z", ["2026-12-24T19:00"]),
        ("@monthly", ["2026-11-01T00:00", "2026-12-01T00:00"]),
        ("0 0 24 * mon", ["2026-10-24T00:00", "2026-10-26T00:00"]),
    ],
)
def test_each_form_of_schedule(text, expected):
    assert [time[:16] for time in times(text, "Europe/Berlin", "2026-10-23T09:00", 2)] == expected


@pytest.mark.parametrize("text", ["", "61 * * * *", "* * * *", "0 0 30 2 *", "every 0s", "every 5ms", "every monday"])
def test_nonsense_is_refused(text):
    with pytest.raises(UsageError):
        Schedule.parse(text, "UTC", NOW)


def test_a_misspelt_zone_suggests_the_right_one():
    with pytest.raises(UsageError, match="Europe/Berlin"):
        zone_named("Europe/Berln")


@given(st.text("0123456789*/,-# LWevryinmhd@T:", max_size=24))
def test_any_text_is_refused_or_reads_back_as_itself(text):
    try:
        schedule = Schedule.parse(text, "Europe/Berlin", NOW)
    except UsageError:
        return
    assert Schedule.parse(schedule.text, "Europe/Berlin", NOW) == schedule


@given(
    st.sampled_from(["*/20 * * * *", "15,45 1-3 * * *", "30 2 * * *", "0 * * * *", "every 50m"]),
    st.sampled_from(ZONES),
    st.sampled_from(["2026-03-08", "2026-03-29", "2026-04-04", "2026-10-03", "2026-10-25", "2026-11-01"]),
)
def test_asking_from_any_fire_time_gives_the_same_later_ones(text, zone, day):
    start = moment(day, zone_named("UTC")) - timedelta(hours=2)
    schedule = Schedule.parse(text, zone, start)
    for earlier, later in pairwise(islice(schedule.after(start), 40)):
        assert earlier < later == next(schedule.after(earlier))


def test_a_year_of_missed_minutes_still_finds_the_last():
    now = NOW + timedelta(days=365, seconds=30)
    kept, missed = Schedule.parse("* * * * *", "UTC", NOW).backlog(NOW, now, 1)
    assert kept == [NOW + timedelta(days=365)] and missed >= 20_000
