//! Tells an argument mistake that is new from one that agents have always made now and then.

use crate::search::EVIDENCE;
use crate::statistics::Share;

/// A mistake is new if it has become this many times as common.
const MIN_RATIO: f64 = 5.0;
/// An agent that makes a mistake tends to repeat it, so up to this many calls count as one.
const CLUSTERING: f64 = 2.0;

/// One day's calls of the tools in which a mistake is made.
#[derive(Clone, Copy, Default)]
pub struct MistakeDay {
    /// The calls whose arguments could be judged.
    pub judged: f64,
    pub mistaken: f64,
}

/// If the mistake is new, the place of the day on which it began, and whether it has stopped since.
pub fn new_mistake(days: &[MistakeDay], calls_per_session: f64) -> Option<(usize, bool)> {
    let clustering = calls_per_session.min(CLUSTERING);
    let total = |days: &[MistakeDay]| -> Share {
        days.iter()
            .map(|it| Share { hits: it.mistaken / clustering, trials: it.judged / clustering })
            .sum()
    };
    let end = days.iter().rposition(|day| day.mistaken > 0.0)? + 1;
    let evidence = |start: usize| {
        let (before, during) = (total(&days[..start]), total(&days[start..end]));
        (during.rate() >= MIN_RATIO * before.rate()).then(|| (during.above(before), start))
    };
    let (evidence, start) =
        (1..end).filter_map(evidence).max_by(|one, other| one.0.total_cmp(&other.0))?;
    let is_fixed = total(&days[start..end]).above(total(&days[end..])) > EVIDENCE / 2.0;
    // There are far fewer mistakes than slices, so one needs less evidence.
    (evidence > 0.75 * EVIDENCE).then_some((start, is_fixed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_new_only_if_it_used_to_be_rare() {
        let judge = |mistaken: &[u8]| {
            let day = |&mistaken: &u8| MistakeDay { judged: 200.0, mistaken: mistaken.into() };
            new_mistake(&Vec::from_iter(mistaken.iter().map(day)), 6.0)
        };
        assert_eq!(judge(&[0, 1, 0, 0, 20, 30]), Some((4, false)));
        assert_eq!(judge(&[0, 0, 0, 40, 0]), Some((3, true)));
        assert_eq!([judge(&[20, 30, 25, 40]), judge(&[0, 0, 0, 3]), judge(&[50])], [None; 3]);
    }
}
