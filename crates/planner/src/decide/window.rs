//! The hours in which a group's nodes may be disrupted.

use std::ops::Range;

use drover_api::deckhouse::node_group::Window;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};

/// A window that opened yesterday may be open, and clocks can go back across midnight.
const DAYS_BACK: i64 = 2;
/// A weekly window that a change of the clocks skips is up to two weeks away.
const DAYS_AHEAD: i64 = 15;

/// Of the spans that `windows` give, the one that is open at `now`, or else the next.
///
/// A window is open while the zone's clocks show a time in it: never in a skipped hour, and twice in a repeated one.
pub fn current_or_next(windows: &[Window], zone: &TimeZone, now: Timestamp) -> Option<Range<Timestamp>> {
    let first_day = zone.to_datetime(now).date().checked_sub(DAYS_BACK.days()).ok()?;
    let days = first_day.series(1.day()).take((DAYS_BACK + 1 + DAYS_AHEAD) as usize);
    let openings = days.flat_map(|day| windows.iter().filter_map(move |window| opening_on(day, window)));
    let stretches = stretches(zone, now)?;
    let spans = openings.flat_map(|opening| spans_of(&opening, &stretches));
    spans.filter(|span| now < span.end).min_by_key(|span| span.start)
}

/// The time around `now`, cut wherever the clocks change.
fn stretches(zone: &TimeZone, now: Timestamp) -> Option<Vec<(Range<Timestamp>, Offset)>> {
    let days_from_now = |days: i64| now.checked_add(SignedDuration::from_hours(24 * days)).ok();
    let (first, last) = (days_from_now(-DAYS_BACK - 2)?, days_from_now(DAYS_AHEAD + 3)?);
    let changes = zone.following(first).map(|change| change.timestamp()).take_while(|at| *at < last);
    let cuts = Vec::from_iter([first].into_iter().chain(changes).chain([last]));
    Some(cuts.windows(2).map(|ends| (ends[0]..ends[1], zone.to_offset(ends[0]))).collect())
}

fn spans_of(opening: &Range<DateTime>, stretches: &[(Range<Timestamp>, Offset)]) -> Vec<Range<Timestamp>> {
    let within = |(stretch, offset): &(Range<Timestamp>, Offset)| {
        let (start, end) = (offset.to_timestamp(opening.start).ok()?, offset.to_timestamp(opening.end).ok()?);
        Some(start.max(stretch.start)..end.min(stretch.end)).filter(|span| !span.is_empty())
    };
    let mut spans: Vec<Range<Timestamp>> = Vec::new();
    for span in stretches.iter().filter_map(within) {
        match spans.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => spans.push(span),
        }
    }
    spans
}

fn opening_on(day: Date, window: &Window) -> Option<Range<DateTime>> {
    let weekday = day.weekday().to_monday_zero_offset();
    if !window.days.is_empty() && !window.days.iter().any(|listed| *listed as i8 == weekday) {
        return None;
    }
    let (from, to) = (time_of_day(&window.from)?, time_of_day(&window.to)?);
    let last_day = if to > from { day } else { day.tomorrow().ok()? };
    Some(day.to_datetime(from)..last_day.to_datetime(to))
}

fn time_of_day(text: &str) -> Option<Time> {
    let (hour, minute) = text.split_once(':')?;
    Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok()
}

#[cfg(test)]
mod tests {
    use drover_api::deckhouse::node_group::Day;

    use super::*;

    fn span(from: &str, to: &str, days: &[Day], now: &str) -> String {
        let window = Window { from: from.into(), to: to.into(), days: days.into() };
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let span = current_or_next(&[window], &berlin, now.parse().unwrap()).unwrap();
        format!("{} {}", span.start, span.end)
    }

    #[test]
    fn a_window_crosses_midnight_belongs_to_the_day_it_opens_and_follows_summer_time() {
        // The 26th is a Saturday.
        let night = |now| span("22:00", "2:00", &[Day::Fri], now);
        assert_eq!(night("2026-12-26T00:59:59Z"), "2026-12-25T21:00:00Z 2026-12-26T01:00:00Z");
        assert_eq!(night("2026-12-26T01:00:00Z"), "2027-01-01T21:00:00Z 2027-01-02T01:00:00Z");
        assert_eq!(span("1:00", "4:00", &[], "2027-03-27T12:00:00Z"), "2027-03-28T00:00:00Z 2027-03-28T02:00:00Z");
        assert_eq!(
            span("0:00", "0:00", &[Day::Sun], "2026-12-26T12:00:00Z"),
            "2026-12-26T23:00:00Z 2026-12-27T23:00:00Z"
        );
    }

    #[test]
    fn a_window_is_open_only_while_the_clocks_show_a_time_in_it() {
        // At 01:00Z on the 28th, they go from 2:00 to 3:00.
        let spring = |from, to| span(from, to, &[Day::Sun], "2027-03-21T12:00:00Z");
        assert_eq!(spring("1:00", "2:30"), "2027-03-28T00:00:00Z 2027-03-28T01:00:00Z");
        assert_eq!(spring("2:30", "3:15"), "2027-03-28T01:00:00Z 2027-03-28T01:15:00Z");
        assert_eq!(spring("2:00", "3:00"), "2027-04-04T00:00:00Z 2027-04-04T01:00:00Z");
        // At 01:00Z on the 31st, they go from 3:00 to 2:00.
        let autumn = |now| span("2:30", "4:00", &[], now);
        assert_eq!(autumn("2027-10-31T00:00:00Z"), "2027-10-31T00:30:00Z 2027-10-31T01:00:00Z");
        assert_eq!(autumn("2027-10-31T01:00:00Z"), "2027-10-31T01:30:00Z 2027-10-31T03:00:00Z");
    }
}
