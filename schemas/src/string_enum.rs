//! The macros for enums that are stored as words.

/// Lets a column hold an enum of [`uptake_conventions::string_enum`].
macro_rules! stored_as_word {
    ($name:ty) => {
        impl $crate::column::Text for $name {
            fn with_text(&self, write: impl FnOnce(&str)) {
                write(self.as_str())
            }

            fn from_text(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    };
}

/// Declares a closed set of words, as [`uptake_conventions::string_enum`] does, that a column can
/// hold.
macro_rules! string_enum {
    ($(#[$meta:meta])* $name:ident { $($words:tt)+ }) => {
        uptake_conventions::string_enum!($(#[$meta])* $name { $($words)+ });
        stored_as_word!($name);
    };
}

stored_as_word!(uptake_conventions::Approval);
stored_as_word!(uptake_conventions::Cause);
