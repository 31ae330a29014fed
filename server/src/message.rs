//! An alert as the body of a request to a webhook.

use serde::Deserialize;
use serde_json::{Value, json};
use uptake_schemas::ProjectId;
use uptake_store::Alert;

/// Slack refuses a whole message if a heading or a section is longer than this, in characters.
const LONGEST_HEADING: usize = 150;
const LONGEST_SECTION: usize = 3000;

/// How a webhook takes its alerts.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Slack's blocks, with `text` for notifications and for the programs that imitate Slack.
    #[default]
    Slack,
    Json,
}

/// Slack reads these three as markup.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Text in which Slack reads no markup, since callers choose the names in it.
fn plain(text: &str, longest: usize) -> Value {
    let mut text = escaped(text);
    if let Some((end, _)) = text.char_indices().nth(longest - 1) {
        text.replace_range(end.., "…");
    }
    json!({"type": "plain_text", "text": text, "emoji": false})
}

fn for_slack(alert: &Alert) -> Value {
    let heading = (!alert.title.is_empty())
        .then(|| json!({"type": "header", "text": plain(&alert.title, LONGEST_HEADING)}));
    let section = |text: &String| json!({"type": "section", "text": plain(text, LONGEST_SECTION)});
    let sections = [&alert.text].into_iter().chain(&alert.details).map(section);
    let link = alert.link.as_ref().map(|link| format!("<{}|Open in Uptake>", escaped(link)));
    let link = link
        .filter(|it| it.len() <= LONGEST_SECTION)
        .map(|it| json!({"type": "section", "text": {"type": "mrkdwn", "text": it}}));
    let text = Vec::from_iter([&alert.text].into_iter().chain(&alert.link).map(|it| escaped(it)))
        .join(" ");
    json!({"text": text, "blocks": Vec::from_iter(heading.into_iter().chain(sections).chain(link))})
}

impl Format {
    pub fn body(self, project: &ProjectId, alert: &Alert) -> Value {
        let Alert { key, title, text, details, link, data } = alert;
        match self {
            Self::Slack => for_slack(alert),
            Self::Json => json!({
                "id": key, "event": alert.event(), "project": project, "title": title, "text": text,
                "details": details, "link": link, "data": data,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_with_markup_stays_text_within_the_limits() {
        let name = "<!channel> ".repeat(400);
        let body = for_slack(&Alert { title: name.clone(), text: name, ..Alert::default() });
        let length =
            |block: usize| body["blocks"][block]["text"]["text"].as_str().unwrap().chars().count();
        assert_eq!([length(0), length(1)], [LONGEST_HEADING, LONGEST_SECTION]);
        assert!(!body.to_string().contains('<'));
    }
}
