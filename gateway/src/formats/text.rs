//! Lines that fit a preset's pattern, and may go on with key=value pairs.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{SAMPLE_ROWS, lines};
use crate::Unreadable;
use crate::mapping::{PRESETS, Preset};
use crate::reader::Reader;

static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|\s)([\w.-]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))"#).expect("valid")
});

fn cells<'t>(pattern: &'t Regex, line: &'t str) -> Option<Vec<(&'t str, &'t str)>> {
    let found = pattern.captures(line)?;
    let groups = pattern
        .capture_names()
        .flatten()
        .filter_map(|name| Some((name, found.name(name)?.as_str())));
    let pairs = PAIR.captures_iter(&line[found.get_match().end()..]);
    let pairs =
        pairs.filter_map(|it| Some((it.get(1)?.as_str(), it.get(2).or(it.get(3))?.as_str())));
    Some(groups.chain(pairs).collect())
}

/// The first whose pattern one of the first lines has.
pub(super) fn preset_of(text: &str) -> Option<(&'static Preset, Regex)> {
    PRESETS.iter().find_map(|preset| {
        let pattern = Regex::new(preset.pattern.as_ref()?).expect("a valid pattern");
        let is_pairs = |line: &str| {
            PAIR.find(line).is_some_and(|it| it.start() == 0) && PAIR.find_iter(line).count() > 1
        };
        let fits = |(_, line): (_, &str)| {
            if preset.name == "generic" { is_pairs(line) } else { pattern.is_match(line) }
        };
        lines(text)
            .take(if preset.name == "generic" { 1 } else { 200 })
            .any(fits)
            .then_some((preset, pattern))
    })
}

pub(super) fn read(
    text: &str,
    preset: &'static Preset,
    pattern: &Regex,
    reader: &mut Reader,
) -> Result<(), Unreadable> {
    let sample = lines(text).take(SAMPLE_ROWS).filter_map(|(_, line)| cells(pattern, line));
    reader
        .choose(&sample.flatten().map(|it| it.0).unique().map_into().collect_vec(), Some(preset))?;
    for (number, line) in lines(text) {
        match cells(pattern, line) {
            Some(cells) => reader.named_row(number, cells.into_iter())?,
            None => reader.reject(number, format!("it is no line of {}'s access log", preset.name)),
        }
    }
    Ok(())
}
