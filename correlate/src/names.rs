//! Interns tool names as numbers, and maps a gateway's renamed tools back to the server's.

use foldhash::HashMap;

pub(crate) type Name = u32;
pub(crate) const UNNAMED: Name = 0;
/// Stands in for the tool of a request that is not a tool call.
pub(crate) const REQUEST: Name = 1;

#[derive(Default)]
struct Entry {
    /// The server's spelling for one of its own tools, and otherwise the log's.
    spelling: String,
    is_ours: bool,
    /// The server's tool that this name refers to.
    meant: Option<Name>,
}

pub(crate) struct Names {
    as_written: HashMap<String, Name>,
    as_bare: HashMap<String, Name>,
    entries: Vec<Entry>,
}

/// The name in lower case, without separators.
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

    /// Maps each of the log's names to the longest server tool name that it ends with.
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

    /// Records that the gateway's name `theirs` means the tool `ours`, as a match by id has shown.
    pub fn learn(&mut self, theirs: Name, ours: Name) {
        if self.is_strange(theirs) && self.is_ours(ours) {
            self.entries[theirs as usize].meant = Some(ours);
        }
    }

    pub fn is_ours(&self, name: Name) -> bool {
        self.entries[name as usize].is_ours
    }

    /// Whether the name matches none of the server's tools, even with a prefix removed.
    pub fn is_strange(&self, name: Name) -> bool {
        name != UNNAMED && self.entries[name as usize].meant.is_none()
    }

    pub fn agree(&self, theirs: Name, ours: Name) -> bool {
        theirs == UNNAMED || ours == UNNAMED || self.entries[theirs as usize].meant == Some(ours)
    }

    /// The server's spelling of the tool that the name refers to, or else the log's.
    pub fn spelling(&self, name: Name) -> Option<&str> {
        let meant = self.entries[name as usize].meant.unwrap_or(name);
        (name != UNNAMED).then(|| &*self.entries[meant as usize].spelling)
    }
}
