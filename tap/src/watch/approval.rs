//! Approval: the user's answer to an elicitation during a call.

use serde_json::{Map, Value};
use uptake_conventions::Approval;

const MAX_QUESTIONS: usize = super::MAX_PENDING;

/// Whether a submitted form gives consent, or `None` if it does not ask for any. A user can submit
/// a form and leave its box unticked.
fn consent_in(fields: &Map<String, Value>) -> Option<bool> {
    const NAMES: [&str; 3] = ["confirm", "approv", "proceed"];
    const WEAK_NAMES: [&str; 9] = [
        "accept", "allow", "consent", "value", "answer", "response", "choice", "decision", "action",
    ];
    const REFUSALS: [&str; 7] = ["no", "false", "deny", "reject", "decline", "cancel", "abort"];
    let says_yes = |value: &Value| match value.as_str() {
        Some(text) => !REFUSALS.iter().any(|word| text.eq_ignore_ascii_case(word)),
        None => value != false,
    };
    let named = |words: &[&str]| {
        let is_named = |name: &String| words.iter().any(|word| name.to_lowercase().contains(word));
        fields.iter().filter(|(name, _)| is_named(name)).map(|(_, value)| says_yes(value)).min()
    };
    let only_box = fields.values().next().and_then(Value::as_bool).filter(|_| fields.len() == 1);
    named(&NAMES).or(named(&WEAK_NAMES)).or(only_box)
}

pub(super) fn of_answer(result: &Value) -> Option<Approval> {
    let consent = result["content"].as_object().and_then(consent_in);
    Some(match result["action"].as_str()? {
        "accept" if consent != Some(false) => Approval::Approved,
        "accept" | "decline" | "cancel" => Approval::Declined,
        _ => Approval::Error,
    })
}

/// Whether an elicitation asks the user to open a URL. Accepting one does not approve the call,
/// because the tap cannot see what the user does on that page.
pub(super) fn opens_a_url(params: &Value) -> bool {
    params["mode"] == "url"
}

/// The keys of the elicitations in a result or a task that open a URL, or of those that do not.
pub(super) fn elicitations_in(result: &Value, with_url: bool) -> Vec<String> {
    let requests = result["inputRequests"].as_object().into_iter().flatten();
    let is_wanted = |request: &Value| {
        request["method"] == "elicitation/create" && opens_a_url(&request["params"]) == with_url
    };
    requests.filter(|(_, request)| is_wanted(request)).map(|(key, _)| key.clone()).collect()
}

/// The approval in the answers of a later round or of `tasks/update`. Answers to `url_requests` are
/// ignored.
pub(super) fn of_input(params: &Value, url_requests: &[String]) -> Option<Approval> {
    let answers = params["inputResponses"].as_object()?.iter();
    answers.filter(|(key, _)| !url_requests.contains(key)).filter_map(|it| of_answer(it.1)).max()
}

/// Like [`of_input`], for questions that did not pass through this tap. Only a form's answer has
/// `content`, so an acceptance without it is unclear.
pub(super) fn of_unseen_round(params: &Value) -> Option<Approval> {
    let of = |answer: &Value| match of_answer(answer)? {
        Approval::Approved if !answer["content"].is_object() => Some(Approval::Unclear),
        approval => Some(approval),
    };
    params["inputResponses"].as_object()?.values().filter_map(of).max()
}

/// A call that has stopped for input.
#[derive(Clone)]
pub(super) struct Round {
    /// The approval given in its earlier rounds.
    pub approval: Option<Approval>,
    pub url_requests: Vec<String>,
}

/// The elicitations of the session-based protocol. On stdio nothing says which call is asking, so
/// each question lists the calls that were running, and an answer is attributed to a call only when
/// that is certain.
#[derive(Default)]
pub(super) struct Questions {
    all: Vec<Question>,
    clock: u64,
}

struct Question {
    /// The session and the JSON-RPC id.
    key: (String, String),
    calls: Vec<u64>,
    asked: u64,
    answer: Option<(Approval, u64)>,
    /// A call that may have been the one that asked has ended.
    is_doubtful: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Settled {
    pub approval: Option<Approval>,
    /// An answer came that may or may not have been for this call.
    pub is_unclear: bool,
}

impl Questions {
    pub fn ask(&mut self, key: (String, String), calls: Vec<u64>) {
        self.clock += 1;
        if !calls.is_empty() && self.all.len() < MAX_QUESTIONS {
            self.all.push(Question {
                key,
                calls,
                asked: self.clock,
                answer: None,
                is_doubtful: false,
            });
        }
    }

    /// Answers the open question with the first of these keys that has one.
    pub fn answer(&mut self, keys: &[(String, String)], approval: Approval) {
        self.clock += 1;
        let open = |key: &(String, String)| {
            self.all.iter().position(|it| it.key == *key && it.answer.is_none())
        };
        if let Some(question) = keys.iter().find_map(open) {
            self.all[question].answer = Some((approval, self.clock));
        }
    }

    /// Determines the approval of a call that has ended.
    pub fn settle(&mut self, call: u64) -> Settled {
        let is_certain = |it: &mut Question| it.calls == [call] && !it.is_doubtful;
        let own = self.all.extract_if(.., is_certain);
        let approval =
            own.map(|it| it.answer.map_or(Approval::Timeout, |(answer, _)| answer)).max();
        let mut settled = Settled { approval, is_unclear: false };
        let by_count = self.take_by_count(call);
        settled.approval = settled.approval.max(by_count);
        for question in self.all.iter_mut().filter(|it| it.calls.contains(&call)) {
            question.calls.retain(|&other| other != call);
            if question.answer.is_some() && by_count.is_none() {
                question.is_doubtful = true;
                settled.is_unclear = settled.approval.is_none();
            }
        }
        self.all.retain(|question| !question.calls.is_empty());
        settled
    }

    /// Attributes an answer by counting. If as many questions as calls are open at once, each call
    /// asked one, and if the answers so far agree, it does not matter which.
    fn take_by_count(&mut self, call: u64) -> Option<Approval> {
        let shared = || self.all.iter().enumerate().filter(|(_, it)| it.calls.contains(&call));
        let answers = || shared().filter_map(|(index, it)| Some((index, it.answer?)));
        let (index, (approval, _)) = answers().next()?;
        let calls: std::collections::BTreeSet<_> = shared().flat_map(|(_, it)| &it.calls).collect();
        let last_asked = shared().map(|(_, it)| it.asked).max()?;
        let is_certain = shared().count() >= calls.len()
            && shared().all(|(_, it)| !it.is_doubtful)
            && answers().all(|(_, (other, when))| other == approval && when > last_asked);
        is_certain.then(|| drop(self.all.remove(index))).map(|()| approval)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Approval::*;
    use super::*;

    #[test]
    fn an_accepted_form_that_says_no_is_a_refusal() {
        let accepted = |content| of_answer(&json!({"action": "accept", "content": content}));
        assert_eq!(accepted(json!({"confirm": true, "allow_mail": false})), Some(Approved));
        assert_eq!(accepted(json!({"country": "NO"})), Some(Approved));
        assert_eq!(accepted(json!({"confirmed": false, "note": "later"})), Some(Declined));
        assert_eq!(accepted(json!({"value": "No"})), Some(Declined));
    }

    /// Calls 1 and 2 are under way, and each answer is to a question that either may have asked.
    fn both_after(answers: &[Option<Approval>]) -> [(Option<Approval>, bool); 2] {
        let mut questions = Questions::default();
        let key = |number: usize| (String::new(), number.to_string());
        (0..answers.len()).for_each(|number| questions.ask(key(number), vec![1, 2]));
        for (number, answer) in answers.iter().enumerate() {
            answer.inspect(|&answer| questions.answer(&[key(number)], answer));
        }
        [1, 2].map(|call| questions.settle(call)).map(|it| (it.approval, it.is_unclear))
    }

    #[test]
    fn an_answer_goes_to_a_call_only_when_that_is_certain() {
        assert_eq!(both_after(&[Some(Approved)]), [(None, true); 2]);
        assert_eq!(both_after(&[Some(Approved), Some(Declined)]), [(None, true); 2]);
        assert_eq!(both_after(&[Some(Approved); 2]), [(Some(Approved), false); 2]);
        assert_eq!(both_after(&[None]), [(None, false), (Some(Timeout), false)]);
        assert_eq!(
            both_after(&[None, Some(Declined)]),
            [(Some(Declined), false), (Some(Timeout), false)]
        );
    }
}
