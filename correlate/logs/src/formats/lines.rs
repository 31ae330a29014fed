//! The lines of a log as it is collected from pods: with a name or a time before each, and with the
//! gateway's own chatter in between.

/// As in `[pod/edge-1/proxy] 2026-03-02T12:00:00Z stdout F `.
const MAX_WORDS_BEFORE: usize = 4;
const SAMPLE_RUNS: usize = 100;
const RUN_LENGTH: usize = 20;

/// With its number, each line that is not blank.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> + Clone {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty())
}

/// Runs of lines from all over a log. A single line at each step could meet only one kind, where
/// every request writes the same few.
pub(super) fn sample<T>(all: impl Iterator<Item = T> + Clone) -> Vec<T> {
    let step = (all.clone().count() / SAMPLE_RUNS).max(RUN_LENGTH);
    all.enumerate().filter(|(place, _)| place % step < RUN_LENGTH).map(|it| it.1).collect()
}

/// The line, and then what is left without each word that a log collector may have put before it.
pub(super) fn without_prefixes(line: &str) -> impl Iterator<Item = &str> {
    let rests = std::iter::successors(Some(line), |rest| {
        let (word, rest) = rest.trim_start_matches(' ').split_once(' ')?;
        let is_data = word.contains([',', ';', '\t', '"', '=', '{']);
        (!is_data).then_some(rest.trim_start_matches(' '))
    });
    rests.take(1 + MAX_WORDS_BEFORE)
}

/// The JSON object that the line starts with, though it may be cut off.
pub(super) fn json_in(line: &str) -> Option<&str> {
    let is_object =
        |rest: &&str| rest.strip_prefix('{').is_some_and(|it| it.trim_start().starts_with('"'));
    // A tab also separates cells, so it ends a prefix only between a name and one whole object.
    let after_name = line.split_once('\t').filter(|(name, rest)| {
        name.starts_with(char::is_alphabetic)
            && !name.contains([' ', '"', ','])
            && rest.trim_end().ends_with('}')
    });
    without_prefixes(after_name.map_or(line, |(_, rest)| rest)).find(is_object)
}
