//! The exits of programs while cases run. Their logs go with the sandbox, and a case may well pass without them.

use std::collections::BTreeMap;

use crate::redact::shortened;

/// By the container's name: how often, and the latest in words.
#[derive(Default)]
pub struct Crashes(BTreeMap<String, (usize, String)>);

/// The last lines of a log, each on a new, indented line.
pub fn last_words(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let lines: Vec<_> = log.lines().rev().take(12).collect();
    lines.iter().rev().map(|line| format!("\n    {}", shortened(line, 400))).collect()
}

impl Crashes {
    /// Takes in one more.
    pub fn add(&mut self, container: &str, code: i32, log: &[u8]) {
        let (count, latest) = self.0.entry(container.to_owned()).or_default();
        *count += 1;
        *latest = format!("the code {code}:{}", last_words(log));
    }

    /// A note for each program that has had one.
    pub fn notes(&self) -> Vec<String> {
        let note = |(container, (count, latest)): (&String, &(usize, String))| match count {
            1 => format!("the program of {container} exited during the run, with {latest}"),
            _ => format!("the program of {container} exited {count} times during the run, last with {latest}"),
        };
        self.0.iter().map(note).collect()
    }
}
