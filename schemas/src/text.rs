//! Formats numbers for use in sentences.

use itertools::Itertools;

/// Formats `1234567` as `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// Formats a count with its noun, as in `1 call` or `2 calls`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A fraction as a percentage, with enough digits that it never reads as 0%, 100% or `limit`
/// when it is not.
pub fn percent(fraction: f64, limit: Option<f64>) -> String {
    let write = |value: f64, digits: usize| format!("{:.digits$}", value * 100.0);
    let landmarks = [0.0, 1.0].into_iter().chain(limit).filter(|&landmark| landmark != fraction);
    let is_clear = |&digits: &usize| {
        landmarks.clone().all(|landmark| write(landmark, digits) != write(fraction, digits))
    };
    let fewest = if limit.is_some() { 2 } else { 1 };
    let text = write(fraction, (fewest..14).find(is_clear).unwrap_or(14));
    format!("{}%", text.trim_end_matches('0').trim_end_matches('.'))
}

/// A change as a percentage with its sign, as in `+12%` or `−3.5%`.
pub fn signed_percent(change: f64) -> String {
    let (sign, size) = (if change < 0.0 { "−" } else { "+" }, 100.0 * change.abs());
    match size {
        0.0 => "0%".into(),
        ..9.95 => format!("{sign}{}", percent(change.abs(), None)),
        _ => format!("{sign}{}%", count(size.round() as u64)),
    }
}

/// Formats a duration with about three significant digits.
pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..0.995 => format!("{milliseconds:.2} ms"),
        ..99.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.2} s", milliseconds / 1000.0),
    }
}

/// Formats a threshold as a percentage, with all the digits that it was given.
pub fn exact_percent(fraction: f64) -> String {
    format!("{}%", format!("{:.8}", fraction * 100.0).trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_beside_its_limit_never_reads_as_the_limit() {
        assert_eq!(percent(0.01996, Some(0.02)), "1.996%");
        assert_eq!(percent(0.02, Some(0.02)), "2%");
        assert_eq!(percent(0.011, Some(0.02)), "1.1%");
        assert_eq!(percent(0.00002, None), "0.002%");
        assert_eq!(percent(0.9999, None), "99.99%");
        assert_eq!([percent(0.0, None), percent(1.0, None)], ["0%", "100%"]);
    }
}
