//! The related spans of a trace, each read by its dialect.

use uptake_schemas::{Field, Span};

use crate::rules::dialect::{self, Reading, Side};
use crate::rules::failure;
use crate::rules::observed::Observed;
use crate::rules::trace::Linked;

/// The maximum number of levels to search up or down, so that a very deep trace cannot stall a
/// pass.
pub(super) const DEPTH: usize = 256;

pub(super) struct Node<'a> {
    pub observed: Observed<'a>,
    pub reading: Option<Reading<'a>>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

impl<'a> Node<'a> {
    pub fn span(&self) -> &'a Span {
        self.observed.span
    }

    pub fn get(&self, field: Field) -> Option<&str> {
        self.observed.get(field).or_else(|| self.reading.as_ref()?.fact(field))
    }

    pub fn has_failed(&self) -> bool {
        failure::has_failed(&self.observed, self.reading.as_ref())
    }

    pub fn side(&self) -> Option<Side> {
        self.reading.as_ref().map(|reading| reading.side)
    }

    pub fn is_tool_handler(&self) -> bool {
        self.reading.as_ref().is_some_and(|it| it.side == Side::Handler && it.is_tool_call())
    }
}

pub(super) struct Forest<'a> {
    pub nodes: Vec<Node<'a>>,
}

impl<'a> Forest<'a> {
    pub fn new(spans: impl Iterator<Item = Linked<'a>>) -> Self {
        let node =
            |(observed, parent)| Node { observed, reading: None, parent, children: Vec::new() };
        let mut nodes: Vec<_> = spans.map(node).collect();
        for index in 0..nodes.len() {
            let parent = nodes[index].parent;
            let above = parent.map(|parent| &nodes[parent].observed);
            nodes[index].reading = dialect::read(&nodes[index].observed, above);
            if let Some(parent) = parent {
                nodes[parent].children.push(index);
            }
        }
        Self { nodes }
    }

    /// Makes the node a root.
    pub fn detach(&mut self, index: usize) {
        if let Some(parent) = self.nodes[index].parent.take() {
            self.nodes[parent].children.retain(|&child| child != index);
        }
    }

    /// The node's ancestors, nearest first.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[index].parent, |&above| self.nodes[above].parent)
            .take(DEPTH)
    }

    /// Every node, each after its parent.
    pub fn top_down(&self) -> Vec<usize> {
        let is_root = |&index: &usize| self.nodes[index].parent.is_none();
        let mut order: Vec<_> = (0..self.nodes.len()).filter(is_root).collect();
        let mut next = 0;
        while let Some(&index) = order.get(next) {
            order.extend(&self.nodes[index].children);
            next += 1;
        }
        order
    }
}
