//! The requests that have no span yet, numbered in order of arrival.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::request::Request;

type Key = (String, String);

#[derive(Default)]
pub(super) struct Pending {
    requests: BTreeMap<u64, Request>,
    /// The requests that await a response. A client may wrongly use one id twice.
    awaiting: BTreeSet<(Key, u64)>,
    /// The calls that run as tasks, by session and task id.
    tasks: HashMap<(Option<String>, String), u64>,
    next: u64,
}

impl Pending {
    pub fn insert(&mut self, request: Request) -> u64 {
        self.next += 1;
        self.awaiting.insert((request.key.clone(), self.next));
        self.requests.insert(self.next, request);
        self.next
    }

    pub fn remove(&mut self, number: u64) -> Option<Request> {
        let request = self.requests.remove(&number)?;
        self.awaiting.remove(&(request.key.clone(), number));
        let task = request.task.clone().map(|task| (request.session.clone(), task));
        if let Some(task) = task.filter(|task| self.tasks.get(task) == Some(&number)) {
            self.tasks.remove(&task);
        }
        Some(request)
    }

    pub fn get(&mut self, number: u64) -> Option<&mut Request> {
        self.requests.get_mut(&number)
    }

    /// The request that a message with this scope and id, on this exchange, is about.
    pub fn find(&self, key: &Key, exchange: u64) -> Option<u64> {
        let numbers = self.awaiting.range((key.clone(), 0)..=(key.clone(), u64::MAX));
        numbers.map(|&(_, number)| number).min_by_key(|number| {
            let request = &self.requests[number];
            (request.exchange != exchange, request.lingering.is_some())
        })
    }

    /// The requests of a session that await a response.
    pub fn in_scope(&self, scope: &str) -> Vec<u64> {
        let from_scope = self.awaiting.range(((scope.to_owned(), String::new()), 0)..);
        from_scope.take_while(|((other, _), _)| other == scope).map(|&(_, number)| number).collect()
    }

    /// Ties the call to a task, whose outcome becomes the call's.
    pub fn hand_to_task(&mut self, number: u64, task: String) {
        if let Some(request) = self.requests.get_mut(&number) {
            self.awaiting.remove(&(request.key.clone(), number));
            self.tasks.insert((request.session.clone(), task.clone()), number);
            (request.task, request.lingering) = (Some(task), None);
        }
    }

    pub fn of_task(&self, session: &Option<String>, task: Option<String>) -> Option<u64> {
        self.tasks.get(&(session.clone(), task?)).copied()
    }

    pub fn oldest_beyond(&self, most: usize) -> Option<u64> {
        self.requests.keys().next().copied().filter(|_| self.requests.len() > most)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Request)> {
        self.requests.iter().map(|(&number, request)| (number, request))
    }
}
