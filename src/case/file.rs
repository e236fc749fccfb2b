//! A case file: its manifests, its `for-each` rows and its steps.

use std::borrow::Cow;

use super::meta;
use super::meta::{CaseMeta, Need};
use super::step::TableStep;
use crate::model::Variables;
use crate::parse::{Content, Node, Parsed, yaml};
use crate::redact;

pub const KEYS: [&[&str]; 2] = [&meta::KEYS, &["steps", "for-each"]];
const MAX_ROWS: usize = 256;
const MAX_EXPANDED: usize = 8 << 20;

/// Reads the manifest at a path relative to the case. Gives its name for messages, and its text.
pub type ReadManifest<'a> = &'a dyn Fn(&str) -> Result<(String, String), String>;

#[derive(Clone, Debug)]
pub struct TableCase {
    pub meta: CaseMeta,
    pub steps: Vec<TableStep>,
}

/// The case of a file, once for each row of its `for-each`.
pub fn parse_cases(file: &str, text: &str, read_manifest: ReadManifest<'_>) -> Parsed<Vec<TableCase>> {
    let mut root = yaml::document(file, text)?;
    root.fields(&KEYS.concat())?;
    inline_manifests(&mut root, read_manifest)?;
    let Some(rows) = root.get("for-each") else { return Ok(vec![parse_case(&root, &Variables::default())?]) };
    if !(1..=MAX_ROWS).contains(&rows.items().len()) {
        return Err(rows.error(format!("`for-each` takes 1 to {MAX_ROWS} rows")));
    }
    let text = root.to_string();
    let (length, references) = (text.len() - rows.to_string().len(), text.matches("${").count());
    if rows.items().iter().map(|row| length + references * row.to_string().len()).sum::<usize>() > MAX_EXPANDED {
        return Err(rows.error(format!("the rows expand past the limit of {} MiB", MAX_EXPANDED >> 20)));
    }
    let parse_row = |(index, row): (usize, &Node)| {
        let mut variables = Variables::default();
        for (name, value) in row.entries()? {
            let name = Variables::check_name(name)?;
            if let Some(text) = value.scalar().filter(|text| redact::is_a_credential(&name, text)) {
                redact::learn(text);
            }
            variables.set(&name, value.clone());
        }
        let (_, label) = row.entries()?.first().ok_or_else(|| row.error("this row is empty"))?;
        let mut case = parse_case(&variables.fill(&root)?, &variables)?;
        let label = match redact::redact(label.text()?) {
            Cow::Borrowed(label) => crate::text::file_name(label),
            Cow::Owned(_) => (index + 1).to_string(),
        };
        case.meta.id = format!("{}[{label}]", case.meta.id);
        case.meta.parameters = variables.texts().map(|(name, value)| (name.to_owned(), value.into_owned())).collect();
        Ok(case)
    };
    rows.items().iter().enumerate().map(parse_row).collect()
}

fn inline_manifests(root: &mut Node, read_manifest: ReadManifest<'_>) -> Parsed<()> {
    let Some(Node { content: Content::List(steps), .. }) = root.get_mut("steps") else { return Ok(()) };
    for apply in steps.iter_mut().filter_map(|step| step.get_mut("apply")).filter(|apply| apply.scalar().is_some()) {
        let (file, text) = match apply.text()? {
            inline if inline.contains('\n') => (format!("{} (inline manifest)", apply.place), inline.to_owned()),
            path => read_manifest(path).map_err(|cause| apply.error(cause))?,
        };
        apply.content = Content::List(yaml::documents(&file, &text)?);
    }
    Ok(())
}

fn parse_case(root: &Node, parameters: &Variables) -> Parsed<TableCase> {
    let fields = root.fields(&KEYS.concat())?;
    let mut meta = CaseMeta::parse(fields, &root.place)?;
    let mut defined: Vec<_> = parameters.texts().map(|(name, _)| name.to_owned()).collect();
    for key in ["requires", "throughout", "preserve"] {
        fields.optional(key, |node| Variables::check_references(node, &defined))?;
    }
    let mut steps = Vec::new();
    for node in fields.require("steps")?.items() {
        let step = TableStep::parse(node)?;
        defined.extend(step.captures.iter().map(|capture| capture.name.clone()));
        Variables::check_references(node, &defined)?;
        if meta.needs.contains(&Need::Upgrade) && node.get("upgrade").is_some() {
            return Err(node.error("a case can upgrade only once"));
        }
        meta.account_for(&step);
        steps.push(step);
    }
    fields.optional("recovered", |node| Variables::check_references(node, &defined))?;
    if steps.is_empty() || (meta.throughout.is_empty() && meta.outline.iter().all(|step| step.expected.is_empty())) {
        return Err(fields.require("steps")?.error("a case needs at least one expectation; add `expect` to a step"));
    }
    Ok(TableCase { meta, steps })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    const CLEAN: &str = "id: a\ntitle: b\nrequires:\n  version: \"4.10\"\nsteps:\n  - step: c\n    expect:\n      - object: co/x\n        becomes: {Available: True}\n        within: 5m\n";

    fn parse(text: &str) -> Parsed<Vec<TableCase>> {
        parse_cases("case.yaml", text, &|path| Err(format!("no file {path}")))
    }

    fn meaning(text: &str) -> String {
        let case = parse(text).unwrap().remove(0);
        let expectation = &case.steps[0].expect[0];
        format!(
            "{} {:?} {:?} {:?}",
            case.meta.id,
            case.meta.requires,
            expectation.states()[0].shape,
            expectation.longest()
        )
    }

    #[rstest]
    #[case("\n", "\r\n")]
    #[case("id: a", "\u{feff}id: a")]
    #[case("id: a", "---\n# comment\nid: 'a'  ")]
    #[case("\"4.10\"", "4.10")]
    #[case("True", "true")]
    #[case("True", "\"True\"")]
    #[case("5m", "5 min")]
    #[case("5m", "300s")]
    #[case("5m", "5M")]
    fn files_as_people_save_them_read_the_same(#[case] from: &str, #[case] to: &str) {
        assert_eq!(meaning(&CLEAN.replace(from, to)), meaning(CLEAN));
    }

    #[rstest]
    #[case("within", "withn", "case.yaml:10: unknown key `withn`; did you mean `within`?")]
    #[case("id: a", "id:\u{a0}a", "no-break spaces")]
    #[case("5m", "300", "case.yaml:10: the duration `300` has no unit")]
    #[case("Available", "available", "did you mean `Available`?")]
    #[case("True", "Ture", "did you mean `True`?")]
    #[case("\"4.10\"", ">=4.10", "needs quotes")]
    #[case("title: b", "title: b\nid: c", "case.yaml:3: the key `id` appears twice")]
    #[case("{Available: True}", "{}", "would always hold")]
    #[case("becomes", "stays", "`within` does not go with `stays`")]
    #[case("becomes: {Available: True}\n        within: 5m", "stays: healthy", "has no end")]
    #[case("becomes", "settles", "`settles` needs `for`")]
    #[case("co/x", "co/${typo}", "defines `${typo}`")]
    #[case("step: c", "apply: gone.yaml", "case.yaml:6: no file gone.yaml")]
    #[case("step: c", "delete: co/x\n    restore: all", "cannot stand together")]
    fn faults_are_named(#[case] from: &str, #[case] to: &str, #[case] message: &str) {
        let error = parse(&CLEAN.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }

    #[test]
    fn a_case_without_expectations_is_refused() {
        let error = parse("id: a\ntitle: b\nsteps:\n  - delete: co/x\n").unwrap_err();
        assert!(error.cause.contains("at least one expectation"));
    }

    #[test]
    fn input_past_the_limits_is_refused() {
        let bomb: String =
            (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
        for (text, limit) in [
            (format!("a0: &a0 x\n{bomb}"), "aliases expand"),
            (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nesting"),
            (format!("for-each: [{{v: {}}}]\ntitle: {}", "x".repeat(100_000), "${v}".repeat(20_000)), "rows expand"),
            ("#".repeat(yaml::MAX_BYTES + 1), "2 MiB"),
        ] {
            assert!(parse(&text).unwrap_err().cause.contains(limit));
        }
    }

    #[test]
    fn each_row_is_a_case() {
        let cases =
            parse(&format!("for-each: [{{name: dns}}, {{name: etcd}}]\n{}", CLEAN.replace("co/x", "co/${name}")))
                .unwrap();
        let seen: Vec<_> =
            cases.iter().map(|case| format!("{} {}", case.meta.id, case.steps[0].expect[0].objects)).collect();
        assert_eq!(seen, ["a[dns] co/dns", "a[etcd] co/etcd"]);
    }

    #[test]
    fn a_saved_value_stays_text() {
        let mut variables = Variables::default();
        variables.set("v", Node::string(&crate::parse::Place::new("", 0), "a -A; $(x)"));
        assert!(variables.fill(&yaml::document("", "delete: pods ${v}").unwrap()).is_err());
        assert_eq!(variables.for_shell("echo \"${v}\""), "v='a -A; $(x)'; echo \"${v}\"");
    }
}
