//! Text to [`Node`], on serde-saphyr's parser, within fixed limits.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::node::{Content, Node, Parsed, Place};

/// The longest file.
pub const MAX_BYTES: usize = 2 << 20;
/// The deepest nesting.
pub const MAX_DEPTH: usize = 64;
/// What aliases may copy in all, in bytes; each value counts as at least `NODE_WEIGHT`.
pub const MAX_ALIASED: usize = 4 << 20;
const NODE_WEIGHT: usize = 64;

/// The one document of a file.
pub fn document(file: &str, text: &str) -> Parsed<Node> {
    let mut documents = documents(file, text)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Place::new(file, 1).error("the file is empty")),
        (_, Some(second)) => Err(second.error("a second document starts here; keep one in a file")),
    }
}

/// Each document that is not empty.
pub fn documents(file: &str, text: &str) -> Parsed<Vec<Node>> {
    let start = Place::new(file, 1);
    if text.len() > MAX_BYTES {
        return Err(start.error(format!("the file is past the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let text = text.trim_start_matches('\u{feff}');
    let mut tree = Tree::default();
    for event in Parser::new_from_str(text) {
        let at = |line, column| Place { file: start.file.clone(), line, column };
        let (event, span) = event.map_err(|fault| {
            let line = fault.marker().line();
            at(line, fault.marker().col()).error(format!("not valid YAML: {}{}", fault.info(), hint(text, line)))
        })?;
        tree.take(event, at(span.start.line(), span.start.col()))?;
    }
    Ok(tree.documents)
}

/// The likely cause of a syntax error at `line`, as words to add.
pub fn hint(text: &str, line: usize) -> &'static str {
    match text.lines().nth(line.saturating_sub(1)).unwrap_or_default() {
        _ if text.contains('\u{a0}') => "; the file has no-break spaces, as text copied from a web page does",
        line if line.starts_with("```") => "; remove the code fence",
        line if line.contains(": >") => "; a range that starts with `>` needs quotes, as in \">=4.10\"",
        line if line.starts_with('\t') => "; indent with spaces, not tabs",
        line if line.contains("${") || line.contains("[?(") => {
            "; quote text with `${…}` or `[…]` inside `{…}` or `[…]`"
        }
        _ => "",
    }
}

/// A finished value, with what it costs to copy.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: usize,
    depth: usize,
}

struct Open {
    place: Place,
    is_map: bool,
    anchor: usize,
    children: Vec<Node>,
    weight: usize,
    depth: usize,
}

#[derive(Default)]
struct Tree {
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    copied: usize,
    documents: Vec<Node>,
}

impl Tree {
    fn take(&mut self, event: Event<'_>, place: Place) -> Parsed<()> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_string = tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                if tag.is_some() && !is_string {
                    return Err(place.error("a value that starts with `!` needs quotes"));
                }
                let weight = NODE_WEIGHT + value.len();
                let content = Content::Scalar {
                    text: value.into_owned(),
                    quoted: is_string || !matches!(style, ScalarStyle::Plain { .. }),
                };
                self.add(Measured { node: Node { place, content }, weight, depth: 0 }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => self.begin(place, false, anchor_id),
            Event::MappingStart { anchor_id, .. } => self.begin(place, true, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { place, is_map, anchor, children, weight, depth }) = self.open.pop() else {
                    return Ok(());
                };
                let content = if is_map { Content::Map(pair_up(children)?) } else { Content::List(children) };
                self.add(Measured { node: Node { place, content }, weight, depth: depth + 1 }, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let value =
                    self.anchors.get(&anchor_id).ok_or_else(|| place.error("an alias refers to itself"))?.clone();
                self.charge(value.weight, &place)?;
                self.check_depth(value.depth, &place)?;
                self.add(value, 0)
            }
            _ => Ok(()),
        }
    }

    fn check_depth(&self, more: usize, place: &Place) -> Parsed<()> {
        if self.open.len() + more > MAX_DEPTH {
            Err(place.error(format!("the nesting is past the limit of {MAX_DEPTH} levels")))
        } else {
            Ok(())
        }
    }

    fn charge(&mut self, weight: usize, place: &Place) -> Parsed<()> {
        self.copied += weight;
        if self.copied > MAX_ALIASED {
            Err(place.error(format!("aliases expand past the limit of {} MiB", MAX_ALIASED >> 20)))
        } else {
            Ok(())
        }
    }

    fn begin(&mut self, place: Place, is_map: bool, anchor: usize) -> Parsed<()> {
        self.check_depth(1, &place)?;
        self.open.push(Open { place, is_map, anchor, children: Vec::new(), weight: NODE_WEIGHT, depth: 0 });
        Ok(())
    }

    fn add(&mut self, value: Measured, anchor: usize) -> Parsed<()> {
        if anchor != 0 {
            self.charge(value.weight, &value.node.place)?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.weight += value.weight;
                parent.depth = parent.depth.max(value.depth);
                parent.children.push(value.node);
            }
            None if value.node.is_null() => {}
            None => self.documents.push(value.node),
        }
        Ok(())
    }
}

fn pair_up(children: Vec<Node>) -> Parsed<Vec<(Node, Node)>> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut names = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match key.scalar() {
            None => return Err(key.error("a key must be plain text")),
            Some("<<") => {
                for source in value.items() {
                    merged.extend_from_slice(source.entries()?);
                }
            }
            Some(name) if !names.insert(name.to_owned()) => {
                return Err(key.error(format!("the key `{name}` appears twice")));
            }
            Some(_) => entries.push((key, value)),
        }
    }
    entries.extend(merged.into_iter().filter(|(key, _)| names.insert(key.scalar().unwrap_or_default().to_owned())));
    Ok(entries)
}
