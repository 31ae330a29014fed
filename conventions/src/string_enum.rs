//! The macro for enums that are stored and typed as words.

/// Declares a closed set of snake_case words. They read the same in Parquet, JSON and the plan,
/// and people may type them in any letter case.
#[macro_export]
macro_rules! string_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$word_meta:meta])* $word:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        #[derive(schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name {
            $($(#[$word_meta])* $word),+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                self.into()
            }

            /// Reads the word as a person typed it. The error lists the choices.
            pub fn from_typed(text: &str) -> Result<Self, String> {
                text.trim().replace('-', "_").parse().map_err(|_| {
                    let choices = [$(Self::$word.as_str()),+].join(", ");
                    format!("`{text}` is not one of: {choices}")
                })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                Self::from_typed(&text).map_err(serde::de::Error::custom)
            }
        }
    };
}
