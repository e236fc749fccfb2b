//! What people and CI systems read. Each is a function of the one record.

pub mod bug_draft;
pub mod console;
pub mod html;
pub mod junit;
pub mod matrix;
pub mod polarion;
pub mod polarion_upload;
mod timeline_chart;
mod xml;

use crate::timeline::Results;

/// What a report says of a run against stand-ins, among which these were `real`.
pub fn stand_in_notice(real: &[String]) -> String {
    if real.is_empty() {
        return "This run used stand-in operators: it says nothing about OpenShift.".into();
    }
    format!("This run used the real {}. All else was stand-ins: it was not OpenShift.", real.join(", "))
}

/// The same, if the run was of that kind.
pub fn notice_of(results: &Results) -> Option<String> {
    results.stand_ins.then(|| stand_in_notice(&results.real_operators))
}

fn seconds(value: f64) -> String {
    crate::text::span(std::time::Duration::try_from_secs_f64(value).unwrap_or_default())
}

/// The line of a case's message that says what went wrong.
fn headline(message: &str) -> String {
    let lines = message.lines().take_while(|line| *line != "transitions:" && !line.is_empty());
    let joined =
        lines.take(8).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(" | ");
    crate::text::clip(&joined, 2000).into_owned()
}
