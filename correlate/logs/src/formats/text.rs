//! Reads text lines that match a preset's pattern, optionally followed by key=value pairs.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::lines::{lines, without_prefixes};
use crate::Unreadable;
use crate::mapping::{PRESETS, Preset};
use crate::reader::Reader;

static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|\s)([\w.-]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))"#).expect("valid")
});

/// Recognises a line about a request. A line that also has a log level is the gateway's own
/// message.
static REQUEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bPOST\b|tools/call").expect("valid"));
static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)[\[\s](debug|info|notice|warn|warning|error|crit|critical)[\]\s]")
        .expect("valid")
});

/// The form of a text log's lines.
pub(super) struct Pattern {
    preset: &'static Preset,
    regex: Regex,
    /// How many lines of the sample match the pattern.
    pub lines: usize,
}

impl Pattern {
    fn cells<'t>(&'t self, line: &'t str) -> Option<Vec<(&'t str, &'t str)>> {
        let is_pairs = |rest: &str| {
            PAIR.find(rest).is_some_and(|it| it.start() == 0)
                && PAIR.find_iter(rest).nth(1).is_some()
        };
        let mut rests =
            without_prefixes(line).filter(|rest| self.preset.name != "generic" || is_pairs(rest));
        let (line, found) = rests.find_map(|rest| Some((rest, self.regex.captures(rest)?)))?;
        let names = self.regex.capture_names().flatten();
        let groups = names.filter_map(|name| Some((name, found.name(name)?.as_str())));
        let pairs = PAIR.captures_iter(&line[found.get_match().end()..]);
        let pairs =
            pairs.filter_map(|it| Some((it.get(1)?.as_str(), it.get(2).or(it.get(3))?.as_str())));
        Some(groups.chain(pairs).collect())
    }
}

/// Finds the first preset whose pattern matches a line. The generic key=value pattern must match a
/// third of the lines, since a CSV cell may contain such pairs too.
pub(super) fn preset_of(sample: &[&str]) -> Option<Pattern> {
    PRESETS.iter().find_map(|preset| {
        let regex = Regex::new(preset.pattern.as_ref()?).expect("a valid pattern");
        let mut pattern = Pattern { preset, regex, lines: 0 };
        pattern.lines = sample.iter().filter(|line| pattern.cells(line).is_some()).count();
        let fewest = if preset.name == "generic" { sample.len().div_ceil(3) } else { 1 };
        (pattern.lines >= fewest).then_some(pattern)
    })
}

pub(super) fn read(
    text: &str,
    pattern: &Pattern,
    sample: &[&str],
    reader: &mut Reader,
) -> Result<(), Unreadable> {
    let columns = sample.iter().filter_map(|line| pattern.cells(line)).flatten().map(|it| it.0);
    reader.choose(&columns.unique().map_into().collect_vec(), Some(pattern.preset))?;
    for (number, line) in lines(text) {
        match pattern.cells(line) {
            Some(cells) => reader.named_row(number, cells.into_iter())?,
            None if REQUEST.is_match(line) && !LEVEL.is_match(line) => {
                reader.reject(
                    number,
                    format!("it is not a line of {}'s access log", pattern.preset.name),
                );
            }
            None => reader.skip_chatter(),
        }
    }
    Ok(())
}
