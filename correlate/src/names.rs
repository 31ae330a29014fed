//! Tool names as numbers, with what a gateway did to them undone.

use foldhash::HashMap;

pub(crate) type Name = u32;
pub(crate) const UNNAMED: Name = 0;
/// In place of a tool, for a request of another MCP method.
pub(crate) const REQUEST: Name = 1;

#[derive(Default)]
struct Entry {
    /// As we spell it if it is ours, else as the log does.
    spelling: String,
    is_ours: bool,
    /// The tool of ours that it stands for.
    meant: Option<Name>,
}

pub(crate) struct Names {
    as_written: HashMap<String, Name>,
    as_bare: HashMap<String, Name>,
    entries: Vec<Entry>,
}

/// Without case and separators.
fn bare(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Names {
    pub fn new() -> Self {
        Self {
            as_written: HashMap::default(),
            as_bare: HashMap::default(),
            entries: vec![Entry::default(), Entry::default()],
        }
    }

    pub fn of(&mut self, tool: Option<&str>, is_ours: bool) -> Name {
        let Some(tool) = tool else { return UNNAMED };
        let name = self.as_written.get(tool).copied().unwrap_or_else(|| {
            let name = *self.as_bare.entry(bare(tool)).or_insert_with(|| {
                self.entries.push(Entry { spelling: tool.into(), ..Entry::default() });
                self.entries.len() as Name - 1
            });
            *self.as_written.entry(tool.into()).or_insert(name)
        });
        if is_ours && !self.is_ours(name) {
            self.entries[name as usize] =
                Entry { spelling: tool.into(), is_ours, meant: Some(name) };
        }
        name
    }

    /// Gives each of the log's names the longest of our tools that it ends with.
    pub fn resolve(&mut self) {
        for name in 0..self.entries.len() {
            let Entry { spelling, is_ours: false, meant } = &self.entries[name] else { continue };
            let endings = spelling
                .match_indices(|it: char| !it.is_alphanumeric())
                .take(16)
                .map(|(place, _)| bare(&spelling[place..]));
            self.entries[name].meant = endings
                .filter_map(|it| self.as_bare.get(&it).copied())
                .find(|&it| self.is_ours(it))
                .or(*meant);
        }
    }

    /// An id has shown that the gateway calls our tool so.
    pub fn learn(&mut self, theirs: Name, ours: Name) {
        if self.is_strange(theirs) && self.is_ours(ours) {
            self.entries[theirs as usize].meant = Some(ours);
        }
    }

    pub fn is_ours(&self, name: Name) -> bool {
        self.entries[name as usize].is_ours
    }

    /// No tool of ours has it, even behind a prefix.
    pub fn is_strange(&self, name: Name) -> bool {
        name != UNNAMED && self.entries[name as usize].meant.is_none()
    }

    pub fn agree(&self, theirs: Name, ours: Name) -> bool {
        theirs == UNNAMED || ours == UNNAMED || self.entries[theirs as usize].meant == Some(ours)
    }

    /// Our own spelling of the tool that the name stands for, else the log's.
    pub fn spelling(&self, name: Name) -> Option<&str> {
        let meant = self.entries[name as usize].meant.unwrap_or(name);
        (name != UNNAMED).then(|| &*self.entries[meant as usize].spelling)
    }
}
