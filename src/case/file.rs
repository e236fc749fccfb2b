//! A case file: its manifests, its `for-each` rows and its steps.

use std::borrow::Cow;

use super::meta::{CaseMeta, Importance, plain_word};
use super::step::TableStep;
use crate::model::{Expectation, Need, Objects, Requires, Variables};
use crate::parse::{At, Content, Definitions, Named, Node, Parsed, Typed, form, words, yaml};
use crate::redact;

words! {
    enum StatedNeed {
        Reboot = "reboot",
        Destroy = "destroy",
    }
}

form! {
    struct CaseForm {
        id: At<String>,
        title: String,
        description: Option<String>,
        /// The id of the work item.
        polarion: Option<At<String>>,
        importance: Option<Importance>,
        bugs: Vec<String>,
        tags: Vec<String>,
        /// Why the case is not in the default selection.
        opt_in: Option<String>,
        /// An --allow that no action shows.
        needs: Vec<StatedNeed>,
        requires: Requires,
        /// The operators that the case may upset.
        disturbs: Vec<At<String>>,
        /// Objects that its operators will damage.
        preserve: Vec<Objects>,
        /// `stays` and `never` that span all the steps.
        throughout: Vec<Expectation>,
        /// `is` checks that must hold before the lab counts as given back.
        recovered: Vec<Expectation>,
        /// The default is 20m.
        recover_within: Option<std::time::Duration>,
        steps: At<Vec<TableStep>>,
    }
}

form! {
    /// It is read first, because its values are filled into the rest.
    struct RowsForm {
        /// One case for each row; its keys are used as ${key}.
        for_each: Option<At<Vec<At<Named<Node>>>>>,
    }
}

/// The JSON Schema of a case file.
pub fn schema() -> serde_json::Value {
    let mut schema = Definitions::document::<CaseForm>("operator-e2e case");
    json_patch::merge(&mut schema["properties"], &RowsForm::schema(&mut Definitions::default())["properties"]);
    schema
}

const MAX_ROWS: usize = 256;
const MAX_EXPANDED: usize = 8 << 20;

/// Reads the manifest at a path relative to the case. Gives its name for messages, and its text.
pub type ReadManifest<'a> = &'a dyn Fn(&str) -> Result<(String, String), String>;

/// A case from a file.
#[derive(Clone, Debug)]
pub struct TableCase {
    pub meta: CaseMeta,
    pub steps: Vec<TableStep>,
}

/// The case of a file, once for each row of its `for-each`.
pub fn parse_cases(file: &str, text: &str, read_manifest: ReadManifest<'_>) -> Parsed<Vec<TableCase>> {
    parse_rows(file, text, read_manifest).map_err(|fault| fault.with_excerpt(file, text))
}

fn parse_rows(file: &str, text: &str, read_manifest: ReadManifest<'_>) -> Parsed<Vec<TableCase>> {
    let mut root = yaml::document(file, text)?;
    root.ensure_keys(&[CaseForm::keys(), RowsForm::keys()].concat())?;
    inline_manifests(&mut root, read_manifest)?;
    let Some(At { value: rows, place }) = RowsForm::read_own(&root)?.for_each else {
        return Ok(vec![parse_case(&root, &Variables::default())?]);
    };
    root.remove("for-each");
    if !(1..=MAX_ROWS).contains(&rows.len()) {
        return Err(place.error(format!("`for-each` takes 1 to {MAX_ROWS} rows")));
    }
    let text = root.to_string();
    let references = text.matches("${").count();
    let longest_value = |row: &At<Named<Node>>| row.value.0.iter().map(|(_, value)| value.to_string().len()).max();
    let expanded = rows.iter().map(|row| text.len() + references * longest_value(row).unwrap_or_default());
    if expanded.sum::<usize>() > MAX_EXPANDED {
        return Err(place.error(format!("the rows expand past the limit of {} MiB", MAX_EXPANDED >> 20)));
    }
    rows.into_iter().enumerate().map(|(index, row)| parse_row(&root, index, row)).collect()
}

fn parse_row(root: &Node, index: usize, At { value: Named(columns), place }: At<Named<Node>>) -> Parsed<TableCase> {
    let (_, label) = columns.first().cloned().ok_or_else(|| place.error("this row is empty"))?;
    let mut variables = Variables::default();
    for (name, value) in columns {
        let name = Variables::check_name(name)?;
        if let Some(text) = value.scalar().filter(|text| redact::is_a_credential(&name, text)) {
            redact::learn(text);
        }
        variables.set(&name, value);
    }
    let mut case = parse_case(&variables.fill(root)?, &variables)?;
    let label = match redact::redact(label.text()?) {
        Cow::Borrowed(label) => crate::text::file_name(label),
        Cow::Owned(_) => (index + 1).to_string(),
    };
    case.meta.id = format!("{}[{label}]", case.meta.id);
    case.meta.parameters = variables.texts().map(|(name, value)| (name.to_owned(), value.into_owned())).collect();
    Ok(case)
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
    let form = CaseForm::read(root)?;
    let mut meta = CaseMeta::new(form.id, &form.title, root.place.clone())?;
    meta.description = form.description.unwrap_or_default();
    meta.polarion = form.polarion.map(|id| plain_word(id, "a Polarion id")).transpose()?;
    meta.importance = form.importance.unwrap_or(meta.importance);
    meta.bugs = form.bugs;
    meta.tags = form.tags;
    meta.opt_in = form.opt_in;
    meta.recover_within = form.recover_within.unwrap_or(meta.recover_within);
    meta.stated_needs =
        form.needs.iter().map(|need| if *need == StatedNeed::Reboot { Need::Reboot } else { Need::Destroy }).collect();
    meta.needs = meta.stated_needs.clone();
    // An empty list says that it disturbs nothing.
    meta.disturbs = root.get("disturbs").filter(|list| !list.is_null()).map(|_| Vec::new());
    form.disturbs.into_iter().try_for_each(|operator| meta.disturb(operator))?;
    form.throughout.into_iter().try_for_each(|guard| meta.add_throughout(guard))?;
    form.recovered.into_iter().try_for_each(|check| meta.add_recovered(check))?;
    meta.require(form.requires);
    for objects in form.preserve {
        meta.add_preserved(objects);
    }
    let At { value: steps, place } = form.steps;
    for step in &steps {
        if meta.needs.contains(&Need::Upgrade) && step.outlook().needs.contains(&Need::Upgrade) {
            return Err(step.place.error("a case can upgrade only once"));
        }
        meta.account_for(step);
    }
    check_references(root, &steps, parameters)?;
    if steps.is_empty() || (meta.throughout.is_empty() && meta.outline.iter().all(|step| step.expected.is_empty())) {
        return Err(place.error("a case needs at least one expectation; add `expect` to a step"));
    }
    Ok(TableCase { meta, steps })
}

/// Refuses a `${…}` that nothing has defined by then.
fn check_references(root: &Node, steps: &[TableStep], parameters: &Variables) -> Parsed<()> {
    let mut defined: Vec<_> = parameters.texts().map(|(name, _)| name.to_owned()).collect();
    for node in ["requires", "throughout", "preserve"].into_iter().filter_map(|key| root.get(key)) {
        Variables::check_references(node, &defined)?;
    }
    for step in steps {
        defined.extend(step.captures.iter().map(|capture| capture.name.clone()));
        if let Some(template) = &step.template {
            Variables::check_references(template, &defined)?;
        }
    }
    root.get("recovered").map_or(Ok(()), |node| Variables::check_references(node, &defined))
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
            case.meta.requires.unmet(&crate::model::Facts::default()),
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
    #[case("co/x", "co/${NAME}", "defines `${NAME}`")]
    #[case("True", "{reason: {not: [A, B]}}", "never equals a list")]
    #[case("step: c", "apply: gone.yaml", "case.yaml:6: no file gone.yaml")]
    #[case("step: c", "delete: co/x\n    restore: all", "cannot stand together")]
    fn faults_are_named(#[case] from: &str, #[case] to: &str, #[case] message: &str) {
        let error = parse(&CLEAN.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }

    #[test]
    fn a_fault_is_shown_with_a_caret_unless_there_is_a_secret() {
        let misspelt = CLEAN.replace("within", "withn");
        let error = parse(&misspelt).unwrap_err().to_string();
        assert!(error.ends_with("\n  |         withn: 5m\n  |         ^"), "{error}");
        assert!(!parse(&misspelt.replace("co/x", "secret/x")).unwrap_err().to_string().contains('|'));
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
