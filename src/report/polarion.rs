//! The two files of Red Hat's Polarion importer: results, and test cases.

use std::collections::{BTreeMap, HashSet};

use maud::html;

use super::junit::{TestCase, suite_element};
use super::notice_of;
use super::xml::Element;
use crate::judge::Verdict;
use crate::timeline::{CaseInfo, Polarion, Results};

/// The name of a run's results for Polarion.
pub const FILE: &str = "polarion.xml";
/// The property by which `upload` knows the results of stand-ins.
pub const STAND_INS: &str = "operator-e2e-stand-ins";

/// Only cases with a Polarion id are in it: the importer would drop the others.
pub fn results(results: &Results, polarion: &Polarion) -> String {
    let release = results.release.as_deref().unwrap_or("unknown");
    let run_id = polarion.run_id.clone().unwrap_or_else(|| {
        format!("operator-e2e-{}-{release}-{}", results.lab, results.started.strftime("%Y%m%d-%H%M%S"))
    });
    let run_id = run_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut properties = BTreeMap::from([
        ("project-id", polarion.project.as_str()),
        ("lookup-method", "id"),
        ("testrun-id", &run_id),
        ("testrun-status-id", if results.finished { "finished" } else { "inprogress" }),
        ("include-skipped", "true"),
        ("dry-run", "false"),
    ]);
    properties
        .extend(polarion.properties.iter().map(|(name, value)| (name.trim_start_matches("polarion-"), value.as_str())));
    // A dry run, in case another uploader gets hold of the file.
    properties.extend(results.stand_ins.then_some(("dry-run", "true")));
    let notice = notice_of(results);
    let properties = properties
        .into_iter()
        .map(|(name, value)| (format!("polarion-{name}"), value))
        .chain(notice.as_deref().map(|notice| (STAND_INS.to_owned(), notice)));
    let mut entries = Vec::new();
    let mut elements = Vec::new();
    for (case, id) in results.cases.iter().filter_map(|case| Some((case, case.info.polarion.as_deref()?))) {
        // A known issue excuses the night, not the product.
        let verdict = if case.verdict == Verdict::Known { Verdict::Failed } else { case.verdict };
        let entry = TestCase { verdict, ..TestCase::of(case, results) };
        let parameters =
            case.info.parameters.iter().map(|(name, value)| (format!("polarion-parameter-{name}"), value.as_str()));
        elements.push(
            entry
                .element("operator-e2e", false)
                .children(Element::properties([("polarion-testcase-id".to_owned(), id)].into_iter().chain(parameters))),
        );
        entries.push(entry);
    }
    Element::new("testsuites")
        .children(Element::properties(properties))
        .children([suite_element("operator-e2e", &entries).children(elements)])
        .document()
}

/// Importing this creates and overwrites work items, unless it is a `dry_run`.
pub fn test_cases(cases: &[CaseInfo], project: &str, dry_run: bool) -> String {
    let properties = Element::properties([
        ("lookup-method".to_owned(), "id"),
        ("dry-run".to_owned(), if dry_run { "true" } else { "false" }),
    ]);
    let mut ids = HashSet::new();
    let once_for_each_id = cases.iter().filter(|case| case.polarion.as_ref().is_none_or(|id| ids.insert(id)));
    Element::new("testcases")
        .attribute("project-id", project)
        .children(properties)
        .children(once_for_each_id.map(test_case))
        .document()
}

/// Polarion takes these fields as HTML, so their text is escaped twice.
fn test_case(case: &CaseInfo) -> Element {
    let description = html! { p { (case.description.trim()) } @for bug in &case.bugs { p { (bug) } } };
    let column =
        |id, markup: maud::Markup| Element::new("test-step-column").attribute("id", id).text(&markup.into_string());
    let steps = case.outline.iter().enumerate().map(|(index, step)| {
        let declared = case
            .parameters
            .keys()
            .filter(|_| index == 0)
            .map(|name| Element::new("parameter").attribute("name", name).attribute("scope", "local"));
        let action = column("step", html! { (step.title) @if let Some(command) = &step.command { pre { (command) } } })
            .children(declared);
        Element::new("test-step").children([
            action,
            column("expectedResult", html! { @for expected in &step.expected { p { (expected) } } }),
        ])
    });
    let tags = case.tags.join(" ");
    let script = case.place.rsplit_once(':').map_or(case.place.as_str(), |(file, _)| file);
    let fields = [
        ("caseautomation", "automated"),
        ("caseimportance", &case.importance),
        ("caselevel", "system"),
        ("testtype", "functional"),
        ("tags", &tags),
        ("automation_script", script),
    ];
    let fields = fields
        .into_iter()
        .filter(|(_, content)| !content.is_empty())
        .map(|(id, content)| Element::new("custom-field").attribute("id", id).attribute("content", content));
    case.polarion
        .iter()
        .fold(Element::new("testcase"), |element, id| element.attribute("id", id))
        .children([
            Element::new("title").text(&case.title),
            Element::new("description").text(&description.into_string()),
        ])
        .children(Element::container("test-steps", steps))
        .children(Element::container("custom-fields", fields))
}
