//! The nodes that an action is for.

use serde_json::Value;

use crate::model::Objects;
use crate::parse::{Definitions, Node, Parsed, Typed};

/// Objects that are nodes.
#[derive(Clone, Debug)]
pub struct Nodes(pub Objects);

impl Typed for Nodes {
    fn read(node: &Node) -> Parsed<Self> {
        let objects = Objects::read(node)?;
        if !["node", "nodes", "no"].contains(&objects.kind.to_lowercase().as_str()) {
            return Err(node.error("this takes nodes, as in `node/NAME` or `nodes -l SELECTOR`"));
        }
        Ok(Self(objects))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Objects::schema(definitions)
    }
}

impl Nodes {
    /// The selection, unless it is one node by name.
    pub fn if_several(&self) -> Option<Objects> {
        self.0.name.is_none().then(|| self.0.clone())
    }

    /// What stands for them in a command line.
    pub fn word(&self) -> String {
        self.0.name.clone().unwrap_or_else(|| format!("<each of {}>", self.0))
    }
}
