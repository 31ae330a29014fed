//! Parses durations and ids in the formats that logs and spreadsheets use.

use std::borrow::Cow;

pub(crate) const LONGEST_MS: f64 = 1e10;

#[derive(Default)]
pub(crate) struct Numbers {
    /// The decimal sign that the user gave. `shown` is the one inferred from an unambiguous number.
    pub given: Option<char>,
    pub shown: Option<char>,
    /// The decimal sign to assume if no number reveals it.
    pub usual: Option<char>,
    /// Whether a number has been read with an assumed decimal sign.
    pub has_assumed: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    NoDecimalSign,
    NoUnit,
    Unreadable,
}

impl Numbers {
    fn read(&mut self, text: &str) -> Result<f64, Fault> {
        let last = text.rfind(['.', ',']).map(|place| (place, char::from(text.as_bytes()[place])));
        let Some((place, sign)) = last else {
            return text
                .replace([' ', '\u{a0}', '\u{202f}', '\''], "")
                .parse()
                .map_err(|_| Fault::Unreadable);
        };
        let other = if sign == '.' { ',' } else { '.' };
        let may_group =
            text.len() == place + 4 && (1..=3).contains(&place) && !text.starts_with('0');
        let shown = match text[..place].contains(sign) {
            true => Some(other),
            false => (!may_group).then_some(sign),
        };
        self.shown = self.shown.or(shown);
        let known = self.given.or(shown).or(self.shown);
        self.has_assumed |= known.is_none();
        let decimal =
            known.or(self.usual).or((sign == '.').then_some('.')).ok_or(Fault::NoDecimalSign)?;
        let digits = text.chars().filter(|&it| it == decimal || !".,' \u{a0}\u{202f}".contains(it));
        digits
            .map(|it| if it == ',' { '.' } else { it })
            .collect::<String>()
            .parse()
            .map_err(|_| Fault::Unreadable)
    }

    /// Parses a duration into milliseconds. `unit` is the milliseconds that a bare number stands
    /// for.
    pub fn milliseconds(&mut self, text: &str, unit: Option<f64>) -> Result<f64, Fault> {
        // Go writes 62.5 seconds as 1m2.5s.
        if let Some((whole, rest)) = text.split_once('h').or(text.split_once('m'))
            && rest.starts_with(|it: char| it.is_ascii_digit())
            && text.len() < 40
        {
            let unit = if text.contains('h') { 3.6e6 } else { 6e4 };
            let whole = f64::from(whole.parse::<u8>().map_err(|_| Fault::Unreadable)?);
            return Ok(whole * unit + self.milliseconds(rest, None).map_err(|_| Fault::Unreadable)?);
        }
        let number = text.trim_end_matches(|it: char| it.is_alphabetic());
        let unit = match &*text[number.len()..].to_lowercase() {
            "" => unit.ok_or(Fault::NoUnit)?,
            "ns" => 1e-6,
            "us" | "µs" | "μs" => 1e-3,
            "ms" => 1.0,
            "s" | "sec" => 1e3,
            "m" | "min" => 6e4,
            _ => return Err(Fault::Unreadable),
        };
        Some(self.read(number.trim_end())? * unit)
            .filter(|it| (0.0..LONGEST_MS).contains(it))
            .ok_or(Fault::Unreadable)
    }
}

/// Parses a trace id or a `traceparent`. Returns `Err` if the text is neither, and `None` if the id
/// is all zeros.
pub(crate) fn trace_id(text: &str) -> Result<Option<Cow<'_, str>>, ()> {
    let is_plain = |it: u8| it.is_ascii_digit() | (b'a'..=b'f').contains(&it);
    if text.len() == 32
        && !text.starts_with("0000")
        && text.bytes().fold(true, |so_far, it| so_far & is_plain(it))
    {
        return Ok(Some(text.into()));
    }
    let id: Cow<_> = match text.len() {
        32 => text.into(),
        // An AWS X-Ray trace id.
        _ if text.contains("Root=1-") || text.starts_with("1-") => {
            text.split_once("1-").and_then(|it| it.1.get(..33)).ok_or(())?.replace('-', "").into()
        }
        // Written as a UUID.
        36 => text.replace('-', "").into(),
        16 => format!("{text:0>32}").into(),
        _ => text.split('-').nth(1).ok_or(())?.into(),
    };
    if id.len() != 32 || !id.bytes().all(|it| it.is_ascii_hexdigit()) {
        return Err(());
    }
    let id = if id.bytes().any(|it| it.is_ascii_uppercase()) {
        id.to_ascii_lowercase().into()
    } else {
        id
    };
    Ok(Some(id).filter(|id| id.bytes().any(|it| it != b'0')))
}
