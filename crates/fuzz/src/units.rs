//! Quantities and durations, against arithmetic on decimal digits.

use drover_api::units::{self, Amount};
use drover_placement::Resources;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// A number with more digits may be refused, whatever its value.
const SURE_DIGITS: usize = 14;

pub fn quantity(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let (number, suffix) = split_number(text);
    let power = |names: &[&str]| (1..).zip(names).find(|(_, name)| **name == suffix).map(|(power, _)| power);
    let unit = power(&["m", "", "k", "M", "G", "T", "P", "E"]).map(|power| 1000u128.pow(power - 1));
    let unit = unit.or(power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1000 * 1024u128.pow(power)));
    let expected = unit.and_then(|unit| times(number, unit)).filter(|it| it / 1000 <= i64::MAX as u128);
    let read = units::thousandths(text);
    assert_agree(read, expected, number.len());

    let amount = Amount::parse(text);
    if suffix == "%" {
        let share = times(number, 10_000).filter(|millionths| *millionths <= 1_000_000);
        assert_agree(amount.map(|it| it.of(1_000_000).into()), share, number.len());
    } else {
        assert_eq!(amount.map(|it| u128::from(it.of(0))), read.map(|it| it.div_ceil(1000)));
    }

    let cpu = Resources::of(&[("cpu".into(), Quantity(text.into()))].into()).cpu_thousandths;
    if let Some(thousandths) = read {
        assert_eq!(units::thousandths(&format!("{thousandths}m")), read);
        assert_eq!(cpu, thousandths.try_into().unwrap_or(0));
    }
    // The API server writes an exponent only after a whole number.
    let exponent = suffix.strip_prefix('e').and_then(|it| it.parse::<u32>().ok()).filter(|it| *it < 20);
    if let Some((whole, exponent)) = number.parse::<u32>().ok().zip(exponent) {
        assert_eq!(cpu, (u128::from(whole) * 10u128.pow(exponent + 3)).try_into().unwrap_or(0));
    }
    amount.is_some() || cpu > 0
}

pub fn duration(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let (mut rest, mut sum, mut longest) = (text, Some(0u128).filter(|_| !text.is_empty()), 0);
    while !rest.is_empty() {
        let (number, tail) = split_number(rest);
        let (unit, tail) = tail.split_at(tail.find(is_numeral).unwrap_or(tail.len()));
        let part = match unit {
            "ms" => times(number, 1),
            "s" => times(number, 1000),
            "m" => times(number, 60 * 1000),
            "h" => times(number, 60 * 60 * 1000),
            _ => None,
        };
        (rest, sum, longest) = (tail, sum.zip(part).and_then(|(a, b)| a.checked_add(b)), longest.max(number.len()));
    }
    let read = units::duration(text);
    assert_agree(read.map(|it| it.as_millis()), sum.filter(|it| *it <= i64::MAX as u128 / 1_000_000), longest);
    read.inspect(|it| assert_eq!(units::duration(&format!("{}ms", it.as_millis())), read)).is_some()
}

fn assert_agree(read: Option<u128>, expected: Option<u128>, digits: usize) {
    assert!(read == expected || (read.is_none() && digits > SURE_DIGITS), "read {read:?}, and not {expected:?}");
}

fn is_numeral(character: char) -> bool {
    matches!(character, '0'..='9' | '.')
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches(is_numeral).len())
}

/// Long multiplication, which is exact for any number of decimals. Rounded up.
fn times(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (mut carry, mut has_rest) = (0, false);
    for digit in fraction.bytes().rev() {
        let column = u128::from(digit - b'0') * unit + carry;
        (carry, has_rest) = (column / 10, has_rest || !column.is_multiple_of(10));
    }
    format!("0{whole}").parse::<u128>().ok()?.checked_mul(unit)?.checked_add(carry + u128::from(has_rest))
}
