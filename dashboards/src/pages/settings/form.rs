//! What the settings form sends.

use serde::Deserialize;
use uptake_schemas::{PlanFiles, Role, Scope};
use uptake_store::plan_id;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fields {
    /// The button that was pressed. After a space comes the token, member or plan that it is for.
    pub(super) action: String,

    pub(super) text: Option<String>,
    /// See [`TypedPlan`]. A program that sends none replaces whatever plan is stored.
    pub(super) base: Option<String>,
    unedited: Option<String>,

    pub(super) scope: Option<Scope>,
    pub(super) name: Option<String>,
    pub(super) environment: Option<String>,
    pub(super) nonce: Option<String>,
    pub(super) id: String,

    pub(super) who: String,
    pub(super) role: Option<Role>,
}

/// The plan in the form's text box.
#[derive(Clone)]
pub(super) struct TypedPlan {
    pub text: String,
    /// The id of the plan that was stored when the editing began.
    pub base: String,
    /// The hash of the text as it was then.
    pub unedited: String,
}

/// A browser sends every line break as CRLF.
pub(super) fn with_plain_line_breaks(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn hash_of(text: &str) -> String {
    blake3::hash(with_plain_line_breaks(text).as_bytes()).to_hex()[..16].into()
}

pub(super) fn base_of(stored: Option<&PlanFiles>) -> String {
    plan_id(stored.unwrap_or(&PlanFiles::default()))
}

impl TypedPlan {
    pub fn as_stored(stored: Option<&PlanFiles>) -> Self {
        let text = stored.map(|plan| plan.text.clone()).unwrap_or_default();
        Self { base: base_of(stored), unedited: hash_of(&text), text }
    }

    /// The same text, as an edit of another stored plan.
    pub fn over(self, stored: &PlanFiles) -> Self {
        Self { text: self.text, ..Self::as_stored(Some(stored)) }
    }
}

impl Fields {
    /// `None` if the text is as the page showed it.
    pub(super) fn edited_plan(&self) -> Option<TypedPlan> {
        let text = with_plain_line_breaks(self.text.as_ref()?);
        let unedited = self.unedited.clone().unwrap_or_default();
        let base = self.base.clone().unwrap_or_default();
        (hash_of(&text) != unedited).then_some(TypedPlan { text, base, unedited })
    }
}
