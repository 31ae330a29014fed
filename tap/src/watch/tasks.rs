//! A call that starts a task ends when the task does.

use std::time::SystemTime;

use serde_json::Value;

use super::outcome::{CANCELLED, Outcome};
use super::{COME_BACK, LINGER, Watcher, approval};
use crate::read::{Message, short};

impl Watcher {
    /// Handles the response to a `tasks/*` request about the task `subject`.
    pub(super) fn task_answered(
        &mut self,
        method: &str,
        (session, subject): (&Option<String>, Option<String>),
        Message { result, error, result_bytes, .. }: &Message,
        time: SystemTime,
    ) {
        match (method, self.pending.of_task(session, subject)) {
            ("tasks/list", _) => {
                let tasks = result["tasks"].as_array().into_iter().flatten();
                tasks.for_each(|task| self.follow_task(session, task, time));
            }
            ("tasks/get", _) => self.follow_task(session, result, time),
            ("tasks/cancel", Some(call)) if error.is_null() => {
                // The task may have finished first, which a later poll would show.
                self.linger(call, CANCELLED, time, LINGER, false);
                self.follow_task(session, result, time);
            }
            ("tasks/result", Some(call)) => {
                let bytes = error.is_null().then_some(*result_bytes);
                self.end_task(call, Outcome::of_response(result, error), bytes, time);
            }
            _ => {}
        }
    }

    pub(super) fn task_updated(&mut self, session: &Option<String>, params: &Value) {
        let call = self.pending.of_task(session, short(&params["taskId"]));
        if let Some(call) = call.and_then(|call| self.pending.get(call)) {
            call.approval = call.approval.max(approval::of_input(params, &call.url_requests));
        }
    }

    /// Updates a call from its task's latest state.
    pub(super) fn follow_task(&mut self, session: &Option<String>, task: &Value, time: SystemTime) {
        let Some(call) = self.pending.of_task(session, short(&task["taskId"])) else { return };
        if let Some(request) = self.pending.get(call).filter(|_| task["inputRequests"].is_object())
        {
            request.url_requests = approval::elicitations_in(task, true);
        }
        let is_running = self.pending.get(call).is_some_and(|call| call.lingering.is_none());
        if let Some(outcome) = Outcome::of_task(task) {
            self.end_task(call, outcome, task.get("result").map(|it| it.to_string().len()), time);
        } else if is_running && task["status"] == "completed" {
            // Only its result can tell whether a completed task holds `isError`.
            self.linger(call, Outcome::Unseen, time, COME_BACK, false);
        }
    }

    fn end_task(&mut self, call: u64, outcome: Outcome, bytes: Option<usize>, time: SystemTime) {
        let Some(request) = self.pending.get(call) else { return };
        request.attributes.set("uptake.result_bytes", bytes.map(|bytes| bytes as i64));
        let finished = request.lingering.as_ref().map_or(time, |it| it.since);
        self.end(call, outcome, finished);
    }
}
