//! A slice of the traffic, as the search holds it.

use crate::{CallKey, Name, Slice, Traffic};

/// The calls that have the known values of `key`. A dependency stands for the tools that use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Scope {
    pub key: CallKey,
    pub dependency: Name,
}

impl Scope {
    /// All the server's calls.
    pub const ALL: Self = Self::of([Name::UNKNOWN; 5]);

    const fn of([tool, client, version, tenant, dependency]: [Name; 5]) -> Self {
        Self { key: CallKey { tool, client, version, tenant }, dependency }
    }

    pub fn names(self) -> [Name; 5] {
        let CallKey { tool, client, version, tenant } = self.key;
        [tool, client, version, tenant, self.dependency]
    }

    /// Every scope of up to two values that holds calls of this key, whose tool uses `dependencies`.
    pub fn all_with(key: CallKey, dependencies: &[Name]) -> Vec<Self> {
        const TOOL: usize = 0;
        const DEPENDENCY: usize = 4;
        let own = [key.tool, key.client, key.version, key.tenant].into_iter().enumerate();
        let values = own.chain(dependencies.iter().map(|&name| (DEPENDENCY, name)));
        let values = Vec::from_iter(values.filter(|(_, name)| *name != Name::UNKNOWN));
        let with = |chosen: &[(usize, Name)]| {
            let mut names = Self::ALL.names();
            chosen.iter().for_each(|&(place, name)| names[place] = name);
            Self::of(names)
        };
        let mut scopes = vec![Self::ALL];
        for (number, &one) in values.iter().enumerate() {
            scopes.push(with(&[one]));
            // A dependency does not narrow a tool's calls.
            let narrows = |other: &&(usize, Name)| {
                other.0 != DEPENDENCY || ![TOOL, DEPENDENCY].contains(&one.0)
            };
            scopes.extend(
                values[number + 1..].iter().filter(narrows).map(|&other| with(&[one, other])),
            );
        }
        scopes
    }

    pub fn slice(self, traffic: &Traffic) -> Slice {
        let [tool, client, server_version, tenant, failed_dependency] =
            self.names().map(|name| traffic.text_of(name));
        Slice { tool, client, tenant, user: None, server_version, failed_dependency }
    }
}
