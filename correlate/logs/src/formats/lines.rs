//! Splits up a log collected from pods, where each line may have a name or a time as a prefix, and
//! the gateway's own messages are mixed in.

/// The most words in a line's prefix, as in `[pod/edge-1/proxy] 2026-03-02T12:00:00Z stdout F `.
const MAX_WORDS_BEFORE: usize = 4;
const SAMPLE_RUNS: usize = 100;
const RUN_LENGTH: usize = 20;

/// The non-blank lines, with their line numbers.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (u32, &str)> + Clone {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty())
}

/// Samples runs of consecutive lines from across the log. If every request writes the same few
/// lines, sampling single lines could find only one kind.
pub(super) fn sample<T>(all: impl Iterator<Item = T> + Clone) -> Vec<T> {
    let step = (all.clone().count() / SAMPLE_RUNS).max(RUN_LENGTH);
    all.enumerate().filter(|(place, _)| place % step < RUN_LENGTH).map(|it| it.1).collect()
}

/// Yields the line, and then the line with each possible prefix word removed in turn.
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
