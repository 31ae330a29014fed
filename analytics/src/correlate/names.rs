//! Tool names as numbers, with what a gateway did to them undone.

use foldhash::HashMap;
use uptake_gateway::normal;

pub(super) type Name = u32;
pub(super) const UNNAMED: Name = 0;
/// In place of a tool, for a request of another MCP method.
pub(super) const REQUEST: Name = 1;

pub(super) struct Names {
    as_written: HashMap<String, Name>,
    as_normal: HashMap<String, Name>,
    /// As we spell it, if it is a tool of ours.
    ours: Vec<Option<String>>,
    /// The tool of ours that each name stands for, else the name itself.
    meant: Vec<Name>,
}

impl Names {
    pub fn new() -> Self {
        let (as_written, as_normal) = Default::default();
        Self { as_written, as_normal, ours: vec![None; 2], meant: vec![UNNAMED, REQUEST] }
    }

    pub fn of(&mut self, tool: Option<&str>, is_ours: bool) -> Name {
        let Some(tool) = tool else { return UNNAMED };
        let name = self.as_written.get(tool).copied().unwrap_or_else(|| {
            let next = self.meant.len() as Name;
            let name = *self.as_normal.entry(normal(tool)).or_insert(next);
            if name == next {
                self.ours.push(None);
                self.meant.push(name);
            }
            self.as_written.insert(tool.into(), name);
            name
        });
        if is_ours {
            self.ours[name as usize].get_or_insert_with(|| tool.into());
        }
        name
    }

    /// Gives each name the longest of our tools that it ends with.
    pub fn resolve(&mut self) {
        for (text, &name) in &self.as_normal {
            let endings = text.match_indices('_').map(|(place, _)| &text[place + 1..]);
            let mut known =
                [&**text].into_iter().chain(endings).filter_map(|it| self.as_normal.get(it));
            self.meant[name as usize] = *known.find(|&&it| self.is_ours(it)).unwrap_or(&name);
        }
    }

    pub fn is_ours(&self, name: Name) -> bool {
        self.ours[name as usize].is_some()
    }

    /// No tool of ours has it, even behind a prefix.
    pub fn is_strange(&self, name: Name) -> bool {
        name != UNNAMED && self.spelling(name).is_none()
    }

    pub fn agree(&self, theirs: Name, ours: Name) -> bool {
        theirs == UNNAMED || ours == UNNAMED || self.meant[theirs as usize] == ours
    }

    /// Our own spelling of the tool that the name stands for.
    pub fn spelling(&self, name: Name) -> Option<&str> {
        self.ours[self.meant[name as usize] as usize].as_deref()
    }
}
