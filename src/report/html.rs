//! `e2e-summary.html`: one file, with no script and no network.

use std::cmp::Reverse;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::console::lab_state;
use super::matrix::{Matrix, cell_text, column_name};
use super::timeline_chart::Chart;
use super::{bug_draft, headline, notice_of, seconds};
use crate::judge::Verdict;
use crate::judge::contract::{Finding, Severity};
use crate::text::{clip, printable};
use crate::timeline::{Attempt, CaseResult, Lanes, Results, Span};

/// The page's name.
pub const FILE: &str = "e2e-summary.html";
/// About how many segments the run's chart may draw, and the cases' charts together.
const SEGMENTS: usize = 6000;

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("summary.css"))) }
            }
            body { (body) }
        }
    };
    printable(&page.into_string()).into_owned()
}

/// Each verdict has a sign of its own, so that colour is not needed.
fn badge(verdict: Verdict, text: &str) -> Markup {
    let sign = match verdict {
        Verdict::Passed => '✓',
        Verdict::Failed => '✗',
        Verdict::Blocked => '!',
        Verdict::Known => '≈',
        Verdict::Skipped => '–',
    };
    html! { span class={ "verdict " (verdict) } { (sign) " " (text) } }
}

fn banners(results: &Results) -> Markup {
    let tone = if !results.lab_clean {
        "failed"
    } else if results.is_as_it_was() && results.route.is_some() {
        "passed"
    } else {
        "blocked"
    };
    html! {
        div class={ "banner " (tone) } { (lab_state(results)) }
        @if let Some(notice) = notice_of(results) { .banner.warning { (notice) } }
    }
}

/// The page of one run.
pub fn render(results: &Results, lanes: &Lanes) -> String {
    let mut cases: Vec<_> = results.cases.iter().enumerate().collect();
    cases.sort_by_key(|(_, case)| Reverse(case.verdict));
    let attempts = || {
        results.cases.iter().flat_map(|case| {
            case.attempts.iter().filter(|attempt| !attempt.steps.is_empty()).map(move |attempt| (case, attempt))
        })
    };
    let marks = attempts()
        .map(|(case, attempt)| Span {
            from: attempt.from,
            to: attempt.to,
            why: format!("{}: {}", case.info.id, attempt.verdict),
        })
        .collect();
    let whole_run =
        Chart { lanes, from: 0.0, to: results.seconds, marks, blind: &results.blind_spans, budget: SEGMENTS };
    let budget = SEGMENTS / attempts().count().max(1);
    let notable: Vec<_> = cases.iter().filter(|(_, case)| case.verdict > Verdict::Passed).collect();
    let body = html! {
        h1 { (results.tally()) }
        .faint {
            (results.lab) " · release " (results.release.as_deref().unwrap_or("unknown")) " · " (format!("{:.0}", results.started)) " · " (seconds(results.seconds))
            @if results.time_scale != 1.0 { " · time scale " (results.time_scale) }
            @if let Some(route) = &results.route { " · " (route) }
        }
        (banners(results))
        @if notable.len() > 1 {
            table { @for (index, case) in notable {
                tr { td { (badge(case.verdict, &cell_text(Some(case)))) } td { a href={ "#case-" (index) } { (case.info.id) } } td.faint { (clip(&headline(&case.message), 240)) } }
            } }
        }
        (findings(results.findings.iter().filter(|finding| finding.severity > Severity::Note)))
        h2 { "Cases" }
        @for (index, case) in &cases { (case_section(results, lanes, *index, case, budget)) }
        h2 { "The whole run" }
        .legend.faint { i.calm {} "as it should be" i.busy {} "progressing" i.bad {} "unavailable or degraded" i.missing {} "absent" i.blind {} "blind" i.mark {} "action" }
        (whole_run.render(|_, _| true))
        @if let Some(upgrade) = &results.upgrade {
            h2 { "Upgrade to " (upgrade.version) ": " (if upgrade.completed { "complete" } else { "not complete" }) " after " (seconds(upgrade.seconds)) }
            table {
                tr { th { "Operator" } th { "At the new version after" } th { "Its own part took" } }
                @for operator in &upgrade.operators {
                    tr { td { (operator.operator) } @for time in [operator.reached_after_seconds, operator.took_seconds] { td { (time.map_or("never".into(), seconds)) } } }
                }
            }
        }
        @let noted = results.findings.iter().filter(|finding| finding.severity == Severity::Note);
        @if noted.clone().next().is_some() { details { summary { "What disturbed operators did before they recovered" } (findings(noted)) } }
        @for note in results.notes.iter().chain(&results.stale_known_issues) { p.faint { (note) } }
    };
    page(&format!("{}: {}", results.lab, results.tally()), &body)
}

fn findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Markup {
    const MOST: usize = 500;
    let findings: Vec<_> = findings.collect();
    html! {
        @if !findings.is_empty() {
            table {
                tr { th { "Contract" } th { "Operator" } th { "Rule" } th { "Finding" } }
                @for finding in findings.iter().take(MOST) {
                    tr {
                        td class={ "verdict " (finding.severity) } { (finding.severity) @if finding.known.is_some() { " (known)" } }
                        td { (finding.operator) } td { (finding.rule) } td { (finding.message) @if let Some(bug) = &finding.known { " " (bug) } }
                    }
                }
            }
            @if findings.len() > MOST { p.faint { (findings.len() - MOST) " more are in results.json." } }
        }
    }
}

fn case_section(results: &Results, lanes: &Lanes, index: usize, case: &CaseResult, budget: usize) -> Markup {
    let is_notable = case.verdict > Verdict::Passed;
    html! {
        details.case id={ "case-" (index) } open[is_notable] {
            summary {
                (badge(case.verdict, &cell_text(Some(case)))) " " b { (case.info.id) } " " (case.info.title) " "
                span.faint {
                    (case.info.polarion.as_deref().unwrap_or_default()) " "
                    @if case.verdict == Verdict::Skipped { (case.message) } @else { (seconds(case.seconds)) }
                    @if case.attempts.len() > 1 { " · " (case.rate_of(Verdict::Passed)) " attempts passed" }
                    @for slower in &case.slower_steps { " · slower: " (slower) }
                }
            }
            @if is_notable { pre { (case.message) } }
            @if case.attempts.len() > 1 { p { "Attempts: " @for attempt in &case.attempts { (badge(attempt.verdict, &attempt.verdict.to_string())) " " } } }
            @if let Some(attempt) = case.decisive().filter(|attempt| !attempt.steps.is_empty()) {
                (step_table(attempt))
                @let marks = attempt.steps.iter().filter(|step| step.command.is_some()).map(|step| Span { from: step.from, to: step.to, why: step.title.clone() }).collect();
                @let chart = Chart { lanes, from: attempt.from, to: attempt.to, marks, blind: &results.blind_spans, budget };
                @let is_named = |operator: &str| attempt.steps.iter().flat_map(|step| &step.checks).any(|check| check.object.rsplit('/').next() == Some(operator));
                (chart.render(|operator, changed| case.info.disturbs.iter().any(|disturbed| disturbed == operator) || is_named(operator) || (changed && is_notable)))
                @for note in &attempt.notes { .faint { (note) } }
            }
            @if case.verdict == Verdict::Failed { details { summary { "Bug draft" } pre { (bug_draft::render(results, case)) } } }
            .faint { (case.info.place) @for bug in &case.info.bugs { " · " @if bug.starts_with("https://") { a href=(bug) rel="noreferrer" { (bug) } } @else { (bug) } } }
        }
    }
}

fn step_table(attempt: &Attempt) -> Markup {
    html! {
        table.steps {
            tr { th { "Step" } th { "Expected" } th { "Actual" } th { "Deadline used" } }
            @for (index, step) in attempt.steps.iter().enumerate() {
                @let title = html! { td rowspan=(step.checks.len().max(1)) { (index + 1) ". " (step.title) @if let Some(command) = &step.command { code.faint { (command) } } } };
                @if step.checks.is_empty() { tr { (title) td colspan="3" {} } }
                @for (row, check) in step.checks.iter().enumerate() {
                    tr {
                        @if row == 0 { (title) }
                        td { (check.expected) }
                        td { (badge(check.verdict, "")) (check.actual) @for line in &check.seen { code { (line) } } }
                        td { @if let Some(used) = check.deadline_used { progress value=(used) {} " " (format!("{:.0}%", used * 100.0)) } }
                    }
                }
            }
        }
    }
}

/// The page of several.
pub fn render_merged(runs: &[Results]) -> String {
    let matrix = Matrix::of(runs);
    let body = html! {
        h1 { (matrix.rows.len()) " cases in " (runs.len()) " runs" }
        @for run in runs.iter().filter(|run| !run.is_as_it_was()) { .banner.failed { (column_name(run)) ": " (lab_state(run)) } }
        @if runs.iter().any(|run| run.stand_ins) { .banner.warning { "The columns marked (stand-ins) say nothing about OpenShift." } }
        table {
            tr { th { "Case" } @for column in &matrix.columns { th { (column) } } }
            @for (id, cells) in &matrix.rows {
                tr { td { (id) } @for cell in cells { td { @if let Some(case) = cell { (badge(case.verdict, &cell_text(*cell))) } } } }
            }
        }
        @for run in runs {
            h2 { (column_name(run)) ": " (run.tally()) }
            (findings(run.findings.iter().filter(|finding| finding.severity > Severity::Note)))
            @for case in run.cases.iter().filter(|case| case.verdict > Verdict::Passed) {
                details.case { summary { (badge(case.verdict, &case.info.id)) } pre { (case.message) } }
            }
        }
    };
    page("operator-e2e: merged runs", &body)
}
