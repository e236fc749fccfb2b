//! A small tree, so that every XML report is escaped in one place.

use std::fmt::Write;

use quick_xml::escape::escape;

use crate::text::printable;

/// An element whose text and attributes are escaped.
pub struct Element {
    name: &'static str,
    attributes: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// An empty one.
    pub fn new(name: &'static str) -> Self {
        Self { name, attributes: String::new(), text: String::new(), children: Vec::new() }
    }

    /// Adds an attribute.
    pub fn attribute(mut self, name: &str, value: impl ToString) -> Self {
        write!(self.attributes, " {name}=\"{}\"", escape(printable(&value.to_string())).replace('\n', "&#10;")).ok();
        self
    }

    /// Sets its text.
    pub fn text(mut self, text: &str) -> Self {
        self.text = escape(printable(text)).into_owned();
        self
    }

    /// Adds elements inside it.
    pub fn children(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    /// A container, or nothing if it would be empty: the schemas want at least one child.
    pub fn container(name: &'static str, children: impl IntoIterator<Item = Self>) -> Option<Self> {
        Some(Self::new(name).children(children)).filter(|container| !container.children.is_empty())
    }

    /// A `properties` element, unless there are none.
    pub fn properties<'a>(pairs: impl IntoIterator<Item = (String, &'a str)>) -> Option<Self> {
        Self::container(
            "properties",
            pairs
                .into_iter()
                .map(|(name, value)| Self::new("property").attribute("name", name).attribute("value", value)),
        )
    }

    /// A whole file with this as its root.
    pub fn document(&self) -> String {
        let mut out = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
        self.render(&mut out, 0);
        out
    }

    fn render(&self, out: &mut String, depth: usize) {
        let (Self { name, attributes, text, children }, indent) = (self, "  ".repeat(depth));
        if children.is_empty() && text.is_empty() {
            writeln!(out, "{indent}<{name}{attributes}/>").ok();
        } else if children.is_empty() {
            writeln!(out, "{indent}<{name}{attributes}>{text}</{name}>").ok();
        } else {
            writeln!(out, "{indent}<{name}{attributes}>{text}").ok();
            for child in children.iter() {
                child.render(out, depth + 1);
            }
            writeln!(out, "{indent}</{name}>").ok();
        }
    }
}
