//! JUnit as both Prow and Jenkins read it. Names hold no release, time or lab, so histories line up.

use std::collections::BTreeMap;

use super::console::lab_state;
use super::xml::Element;
use super::{headline, notice_of};
use crate::judge::Verdict;
use crate::judge::contract::{Finding, Severity};
use crate::timeline::{CaseResult, Results};

/// The name that Prow looks for.
pub const FILE: &str = "junit_operator-e2e.xml";

/// One `testcase` element.
pub struct TestCase {
    pub name: String,
    pub seconds: f64,
    pub verdict: Verdict,
    pub message: String,
    pub output: String,
}

impl TestCase {
    /// That of a case.
    pub fn of(case: &CaseResult, results: &Results) -> Self {
        let mut lines: Vec<_> = [case.info.title.clone()].into_iter().chain(notice_of(results)).collect();
        lines.extend(
            case.baseline.and_then(|trend| trend.label()).map(|label| format!("Against the baseline: {label}")),
        );
        for (index, attempt) in case.attempts.iter().enumerate() {
            lines.extend((case.attempts.len() > 1).then(|| format!("Attempt {}: {}", index + 1, attempt.verdict)));
            for step in &attempt.steps {
                lines.push(step.title.clone());
                lines.extend(
                    step.checks
                        .iter()
                        .map(|check| format!("  {}: {} -> {}", check.verdict, check.expected, check.actual)),
                );
            }
            lines.extend(attempt.notes.clone());
        }
        Self {
            name: case.info.id.clone(),
            seconds: case.seconds,
            verdict: case.verdict,
            message: case.message.clone(),
            output: lines.join("\n"),
        }
    }

    /// Polarion's schema forbids attributes on `skipped`, and Jenkins reads the reason only from one.
    pub fn element(&self, classname: &str, skip_reason_as_attribute: bool) -> Element {
        let detailed = |name| {
            Element::new(name)
                .attribute("message", headline(&self.message))
                .attribute("type", self.verdict)
                .text(&self.message)
        };
        let outcome = match self.verdict {
            Verdict::Passed => None,
            Verdict::Failed => Some(detailed("failure")),
            Verdict::Blocked => Some(detailed("error")),
            Verdict::Skipped | Verdict::Known if skip_reason_as_attribute => {
                Some(Element::new("skipped").attribute("message", headline(&self.message)).text(&self.message))
            }
            Verdict::Skipped | Verdict::Known => Some(Element::new("skipped").text(&self.message)),
        };
        let output = (!self.output.is_empty()).then(|| Element::new("system-out").text(&self.output));
        Element::new("testcase")
            .attribute("name", &self.name)
            .attribute("classname", classname)
            .attribute("time", format!("{:.3}", self.seconds))
            .children(outcome)
            .children(output)
    }
}

/// A `testsuite` element with its counts.
pub fn suite_element(name: &str, cases: &[TestCase]) -> Element {
    let count = |verdicts: &[Verdict]| cases.iter().filter(|case| verdicts.contains(&case.verdict)).count();
    Element::new("testsuite")
        .attribute("name", name)
        .attribute("tests", cases.len())
        .attribute("failures", count(&[Verdict::Failed]))
        .attribute("errors", count(&[Verdict::Blocked]))
        .attribute("skipped", count(&[Verdict::Skipped, Verdict::Known]))
        .attribute("time", format!("{:.3}", cases.iter().map(|case| case.seconds).sum::<f64>().abs()))
}

/// One entry for each rule and operator: Prow would take two of one name for a flake.
fn contract_entries(findings: &[Finding]) -> Vec<TestCase> {
    let mut grouped = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in findings.iter().filter(|finding| finding.severity > Severity::Note) {
        grouped.entry(format!("{} {}", finding.rule, finding.operator)).or_default().push(finding);
    }
    let entry = |(name, findings): (String, Vec<&Finding>)| {
        let text = findings.iter().map(|finding| super::console::finding_line(finding)).collect::<Vec<_>>().join("\n");
        let verdict = if findings.iter().any(|finding| finding.is_fatal()) {
            Verdict::Failed
        } else if findings.iter().any(|finding| finding.known.is_some()) {
            Verdict::Known
        } else {
            Verdict::Passed
        };
        TestCase { name, seconds: 0.0, verdict, message: text.clone(), output: text }
    };
    grouped.into_iter().map(entry).collect()
}

fn suites(results: &Results, prefix: &str) -> Vec<Element> {
    let cases: Vec<_> = results.cases.iter().map(|case| TestCase::of(case, results)).collect();
    let lab = (!results.lab_clean).then(|| TestCase {
        name: "the lab is given back".into(),
        seconds: 0.0,
        verdict: Verdict::Blocked,
        message: lab_state(results),
        output: String::new(),
    });
    let notice = notice_of(results);
    let properties = [
        ("lab", Some(results.lab.as_str())),
        ("release", results.release.as_deref()),
        ("stand-ins", notice.as_deref()),
    ];
    let groups =
        [("cases", cases), ("contract", contract_entries(&results.findings)), ("lab", lab.into_iter().collect())];
    let suite = |(group, entries): (&str, Vec<TestCase>)| {
        let name = format!("{prefix}.{group}");
        let properties =
            Element::properties(properties.iter().filter_map(|(name, value)| Some(((*name).to_owned(), (*value)?))));
        suite_element(&name, &entries)
            .children(properties)
            .children(entries.iter().map(|entry| entry.element(&name, true)))
    };
    groups.into_iter().filter(|(group, entries)| *group == "cases" || !entries.is_empty()).map(suite).collect()
}

/// The file of one run.
pub fn render(results: &Results) -> String {
    Element::new("testsuites").children(suites(results, "operator-e2e")).document()
}

/// The suites of several runs, each named after its lab and release.
pub fn render_merged(runs: &[Results]) -> String {
    let prefix = |run: &Results| format!("operator-e2e-{}", super::matrix::column_name(run).replace(['.', ' '], "_"));
    Element::new("testsuites").children(runs.iter().flat_map(|run| suites(run, &prefix(run)))).document()
}
