//! Many texts in one buffer.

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

    /// Divides `joined` into texts of these lengths in bytes. Gives `None` if one would end outside it, or
    /// inside a letter.
    pub fn divided(joined: String, mut lengths: Vec<u32>) -> Option<Self> {
        let mut end = 0_u32;
        for length in &mut lengths {
            end = end.checked_add(*length).filter(|&end| joined.is_char_boundary(end as usize))?;
            *length = end;
        }
        Some(Self { joined, ends: lengths })
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, place: usize) -> &str {
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start as usize..self.ends[place] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_may_end_inside_a_letter_or_past_the_buffer() {
        let divided = |lengths: &[u32]| JoinedTexts::divided("aéb".into(), lengths.into());
        let texts = divided(&[1, 0, 3]).unwrap();
        assert_eq!([0, 1, 2].map(|place| texts.get(place)), ["a", "", "éb"]);
        for lengths in [[1, 1], [1, 4], [1, u32::MAX]] {
            assert!(divided(&lengths).is_none(), "{lengths:?}");
        }
    }
}
