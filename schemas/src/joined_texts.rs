//! Many texts in one buffer.

use std::ops::Range;

/// Texts that are joined end to end. The attribute values of thousands of spans share one of these, so
/// that no span needs memory of its own for them.
#[derive(Default)]
pub(crate) struct JoinedTexts {
    joined: String,
    /// The offset in `joined` at which each text ends.
    ends: Vec<u32>,
}

impl JoinedTexts {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut joined = String::with_capacity(texts.clone().map(str::len).sum());
        let push = |text| {
            joined.push_str(text);
            u32::try_from(joined.len()).expect("an Arrow batch or a span is smaller than 4 GiB")
        };
        let ends = texts.map(push).collect();
        Self { joined, ends }
    }

    /// Divides `joined` into texts of these lengths in bytes. Gives `None` unless they add up to its length,
    /// or if a text would end inside a UTF-8 character.
    pub fn from_lengths(joined: String, mut lengths: Vec<u32>) -> Option<Self> {
        let mut end = 0_u32;
        for length in &mut lengths {
            end = end.checked_add(*length).filter(|&end| joined.is_char_boundary(end as usize))?;
            *length = end;
        }
        (end as usize == joined.len()).then_some(Self { joined, ends: lengths })
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, place: usize) -> &str {
        &self.joined[self.start_of(place)..self.ends[place] as usize]
    }

    /// The total length of the texts at these places.
    pub fn bytes_of(&self, places: Range<usize>) -> usize {
        self.start_of(places.end) - self.start_of(places.start)
    }

    #[inline]
    fn start_of(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_must_divide_the_whole_buffer_between_characters() {
        let divided = |lengths: &[u32]| JoinedTexts::from_lengths("aéb".into(), lengths.into());
        let texts = divided(&[1, 0, 3]).unwrap();
        assert_eq!([0, 1, 2].map(|place| texts.get(place)), ["a", "", "éb"]);
        for lengths in [[2, 2], [1, 2], [1, 4], [1, u32::MAX]] {
            assert!(divided(&lengths).is_none(), "{lengths:?}");
        }
    }
}
