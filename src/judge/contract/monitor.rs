//! Holds every operator to the contract while cases run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::excuses::{self, Trouble};
use super::rules::{Breach, RULES, Rule};
use super::upgrade::{Leniency, Upgrade, UpgradeSummary};
use super::{Finding, Severity};
use crate::judge::moment::{Moment, Tick};
use crate::judge::status::Status;
use crate::model::Facts;
use crate::text::span;

/// What was going on when a spell began. It decides the rule and the severity of the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Setting {
    AtStart,
    Disturbed,
    /// The object was created during the run; the version operator creates it empty.
    Newborn,
    Upgrade,
    Undisturbed,
}

#[derive(Clone, Debug)]
struct Spell {
    since: Tick,
    setting: Setting,
    message: String,
    reason: String,
    cases: BTreeSet<String>,
}

/// The spells of one operator that share a rule, a setting and a reason.
#[derive(Clone, Debug, Default)]
struct Tally {
    message: String,
    count: usize,
    longest: Duration,
    cases: BTreeSet<String>,
}

/// The spells in which each operator has broken each rule.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    facts: Facts,
    operators: BTreeMap<String, Status>,
    newborn: BTreeSet<String>,
    /// Each running case, with the operators that it disturbs.
    running: BTreeMap<String, Vec<String>>,
    open: BTreeMap<(String, &'static str), Spell>,
    tallies: BTreeMap<(String, &'static str, Setting, String), Tally>,
    upgrade: Option<Upgrade>,
    leniency: Option<Leniency>,
    summary: Option<UpgradeSummary>,
    of_upgrade: Vec<Finding>,
    unrecorded: Option<Finding>,
}

fn is_about_health(rule: &str) -> bool {
    rule == "available" || rule == "not-degraded"
}

impl Monitor {
    /// The release and topology decide what an upgrade excuses.
    pub fn set_facts(&mut self, facts: Facts) {
        self.facts = facts;
    }

    /// Takes in an operator's status, or `None` when it is deleted. `initial` marks the first list.
    ///
    /// A spell whose events were held back is taken to have lasted as long as it may have.
    pub fn observe(&mut self, when: Moment, operator: &str, status: Option<&Status>, initial: bool) {
        let at = when.latest;
        if status.is_some() && !initial && !self.operators.contains_key(operator) {
            self.newborn.insert(operator.to_owned());
        }
        for rule in RULES.iter().filter(|rule| rule.severity > Severity::Note) {
            let breach = status.and_then(|status| rule.breach(status));
            if breach.is_none() && self.open.is_empty() {
                continue;
            }
            let key = (operator.to_owned(), rule.id);
            match (breach, self.open.get(&key)) {
                (Some(breach), Some(spell)) if spell.reason == breach.reason() => {}
                (breach, earlier) => {
                    // A new reason is a new finding, but the spell is unbroken, and one from the start stays so.
                    let since = earlier.map_or(when.earliest, |spell| spell.since);
                    let was_initial = self.close(&key, at) == Some(Setting::AtStart);
                    if let Some(breach) = breach {
                        self.begin(key.clone(), since, &breach, initial || was_initial);
                    }
                }
            }
        }
        match status {
            Some(status) => {
                if status.trouble().is_none() {
                    self.newborn.remove(operator);
                }
                if let Some(upgrade) = &mut self.upgrade {
                    upgrade.observe(at, operator, status);
                }
                self.operators.insert(operator.to_owned(), status.clone());
            }
            None => drop(self.operators.remove(operator)),
        }
    }

    fn is_disturbed(&self, operator: &str) -> bool {
        self.running.values().flatten().any(|disturbed| disturbed == operator)
    }

    fn begin(&mut self, key: (String, &'static str), at: Tick, breach: &Breach, initial: bool) {
        let is_upgrading = self.upgrade.is_some() && is_about_health(key.1);
        let is_unknown = breach.condition.as_ref().is_some_and(|condition| condition.status == "Unknown");
        let setting = match () {
            () if initial => Setting::AtStart,
            () if is_upgrading && !is_unknown && !self.newborn.contains(&key.0) => Setting::Upgrade,
            () if self.is_disturbed(&key.0) => Setting::Disturbed,
            () if self.newborn.contains(&key.0) => Setting::Newborn,
            () => Setting::Undisturbed,
        };
        let cases = self.running.keys().cloned().collect();
        self.open.insert(
            key,
            Spell { since: at, setting, message: breach.message.clone(), reason: breach.reason().to_owned(), cases },
        );
    }

    fn close(&mut self, key: &(String, &'static str), at: Tick) -> Option<Setting> {
        let spell = self.open.remove(key)?;
        let tally = self.tallies.entry((key.0.clone(), key.1, spell.setting, spell.reason)).or_default();
        tally.message = spell.message;
        tally.count += 1;
        tally.longest = tally.longest.max(at.saturating_sub(spell.since));
        tally.cases.extend(spell.cases);
        Some(spell.setting)
    }

    /// From now on, trouble with these operators is expected.
    pub fn case_started(&mut self, case: &str, disturbs: &[String]) {
        self.running.insert(case.to_owned(), disturbs.to_vec());
    }

    /// `recovered` says whether the lab was seen to recover, after which its operators have no excuse.
    pub fn case_ended(&mut self, case: &str, recovered: bool) {
        let Some(disturbed) = self.running.remove(case).filter(|_| recovered) else { return };
        let released: Vec<_> = disturbed.iter().filter(|operator| !self.is_disturbed(operator)).collect();
        for ((operator, _), spell) in &mut self.open {
            if spell.setting == Setting::Disturbed && released.contains(&operator) {
                spell.setting = Setting::Undisturbed;
            }
        }
    }

    /// Takes in that the operators went unwatched for a time.
    pub fn blind(&mut self, why: &str) {
        self.unrecorded.get_or_insert_with(|| {
            Finding::new(
                "recorded",
                "all",
                Severity::Warning,
                format!("the operators were not watched throughout: {why}"),
                "",
            )
        });
    }

    /// From now on, the rules of an upgrade apply.
    pub fn upgrade_started(&mut self, at: Tick) {
        self.upgrade = Some(Upgrade::new(at, self.facts.release.as_deref(), &self.operators));
    }

    /// They do not after all.
    pub fn upgrade_refused(&mut self) {
        self.upgrade = None;
    }

    /// Judges how each operator fared.
    pub fn upgrade_ended(&mut self, at: Tick, version: &str, completed: bool) {
        let Some(upgrade) = self.upgrade.take() else { return };
        let excuses_all = !completed || self.facts.topology.as_deref() == Some("SingleReplica");
        let has_two_nodes = matches!(self.facts.topology.as_deref(), Some("DualReplica" | "HighlyAvailableArbiter"));
        let leniency = Leniency { release: version.parse().ok(), excuses_all, has_two_nodes };
        let (summary, findings) = upgrade.finish(at, version, completed, leniency, &self.operators);
        (self.summary, self.of_upgrade, self.leniency) = (Some(summary), findings, Some(leniency));
    }

    /// How long each operator took, once the upgrade has ended.
    pub fn upgrade_summary(&self) -> Option<&UpgradeSummary> {
        self.summary.as_ref()
    }

    /// Everything found up to `now`, gravest first.
    pub fn findings(&self, now: Tick) -> Vec<Finding> {
        let mut ended = self.clone();
        for key in self.open.keys() {
            ended.close(key, now);
        }
        let mut findings: Vec<_> = ended
            .tallies
            .iter()
            .map(|(key, tally)| self.finding(key, tally))
            .chain(self.of_upgrade.clone())
            .chain(self.unrecorded.clone())
            .collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }

    fn finding(
        &self,
        (operator, rule, setting, reason): &(String, &'static str, Setting, String),
        tally: &Tally,
    ) -> Finding {
        let own_severity = Rule::named(rule).map_or(Severity::Error, |rule| rule.severity);
        let (rule, severity, context) = match setting {
            Setting::AtStart => (*rule, Severity::Warning, "from before the run"),
            Setting::Disturbed => (*rule, Severity::Note, "while disturbed"),
            Setting::Newborn if self.open.contains_key(&(operator.clone(), *rule)) => {
                (*rule, Severity::Warning, "since it was created")
            }
            Setting::Newborn => (*rule, Severity::Note, "just after it was created"),
            Setting::Upgrade => {
                let (rule, trouble) = match *rule {
                    "available" => ("upgrade-available", Trouble::Unavailable),
                    _ => ("upgrade-not-degraded", Trouble::Degraded),
                };
                let leniency =
                    self.leniency.unwrap_or(Leniency { release: None, excuses_all: true, has_two_nodes: false });
                let spell = excuses::Spell { operator, trouble, reason, length: tally.longest };
                (rule, leniency.severity(rule, Some(spell)), "during the upgrade")
            }
            Setting::Undisturbed if is_about_health(rule) => {
                ("bystander", Severity::Warning, "though no running case disturbs it")
            }
            Setting::Undisturbed => (*rule, own_severity, "during the run"),
        };
        let spells = match tally.count {
            1 => format!("for {}", span(tally.longest)),
            count => format!("{count} times, for up to {}", span(tally.longest)),
        };
        let cases: Vec<_> = tally.cases.iter().cloned().collect();
        let running = if cases.is_empty() { String::new() } else { format!("; running: {}", cases.join(", ")) };
        let finding =
            Finding::new(rule, operator, severity, format!("{}, {context}, {spells}{running}", tally.message), reason);
        Finding { cases, longest_spell_seconds: Some(tally.longest.as_secs_f64()), ..finding }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    fn status(available: &str, progressing: &str, version: &str) -> Status {
        let condition = |name: &str, status: &str| json!({"type": name, "status": status, "reason": "IngressUnavailable", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let conditions =
            [condition("Available", available), condition("Progressing", progressing), condition("Degraded", "False")];
        Status::of(
            &json!({"status": {"conditions": conditions, "relatedObjects": [{}], "versions": [{"name": "operator", "version": version}]}}),
        )
    }

    fn minute(count: u64) -> Tick {
        Duration::from_secs(count * 60)
    }

    fn monitoring(operator: &str, release: &str) -> Monitor {
        let mut monitor = Monitor::default();
        monitor.set_facts(Facts { release: Some(release.into()), ..Facts::default() });
        monitor.observe(Moment::exactly(minute(0)), operator, Some(&status("True", "False", release)), true);
        monitor
    }

    fn found(monitor: &Monitor) -> Vec<String> {
        monitor.findings(minute(200)).iter().map(|finding| format!("{} {}", finding.severity, finding.rule)).collect()
    }

    #[rstest]
    #[case("dns", "note available")]
    #[case("etcd", "warning bystander")]
    fn an_outage_is_a_note_if_disturbed_and_else_a_warning(#[case] disturbs: String, #[case] expected: &str) {
        let mut monitor = monitoring("dns", "4.22.0");
        monitor.case_started("a-case", &[disturbs]);
        monitor.observe(Moment::exactly(minute(1)), "dns", Some(&status("False", "False", "4.22.0")), false);
        monitor.observe(Moment::exactly(minute(2)), "dns", Some(&status("True", "False", "4.22.0")), false);
        monitor.case_ended("a-case", true);
        assert_eq!(found(&monitor), [expected]);
        assert_eq!(monitor.findings(minute(3))[0].cases, ["a-case"]);
    }

    #[rstest]
    #[case(true, "warning conditions-present")]
    #[case(false, "error conditions-present")]
    fn a_missing_condition_is_an_error_unless_it_was_missing_at_the_start(
        #[case] initial: bool,
        #[case] expected: &str,
    ) {
        let mut monitor = monitoring("dns", "4.22.0");
        let mut broken = status("True", "False", "4.22.0");
        broken.conditions.pop();
        monitor.observe(Moment::exactly(minute(1)), "dns", Some(&broken), initial);
        assert_eq!(found(&monitor), [expected]);
    }

    #[test]
    fn an_operator_that_is_created_empty_fails_nothing() {
        let mut monitor = monitoring("dns", "4.22.0");
        monitor.observe(Moment::exactly(minute(1)), "new", Some(&Status::default()), false);
        monitor.observe(Moment::exactly(minute(2)), "new", Some(&status("True", "False", "4.22.0")), false);
        assert!(found(&monitor).iter().all(|finding| finding.starts_with("note")));
    }

    #[rstest]
    #[case("dns", "4.21.1", 1, "error upgrade-available")]
    #[case("dns", "4.20.9", 1, "warning upgrade-available")]
    #[case("ingress", "4.21.1", 9, "warning upgrade-available")]
    #[case("ingress", "4.21.1", 11, "error upgrade-available")]
    fn an_outage_in_an_upgrade(#[case] operator: &str, #[case] to: &str, #[case] minutes: u64, #[case] expected: &str) {
        let mut monitor = monitoring(operator, "4.20.0");
        monitor.upgrade_started(minute(1));
        monitor.observe(Moment::exactly(minute(2)), operator, Some(&status("False", "True", "4.20.0")), false);
        monitor.observe(Moment::exactly(minute(2 + minutes)), operator, Some(&status("True", "False", to)), false);
        monitor.upgrade_ended(minute(20), to, true);
        assert_eq!(found(&monitor), [expected]);
        assert_eq!(monitor.upgrade_summary().unwrap().operators[0].took_seconds, Some(minutes as f64 * 60.0));
    }

    #[test]
    fn an_outage_that_is_replayed_keeps_its_length() {
        let mut monitor = monitoring("ingress", "4.21.0");
        monitor.upgrade_started(minute(1));
        let replayed = Moment { earliest: minute(2), latest: minute(22), version: None, is_late: true };
        monitor.observe(replayed, "ingress", Some(&status("False", "False", "4.21.0")), false);
        monitor.observe(replayed, "ingress", Some(&status("True", "False", "4.21.1")), false);
        monitor.upgrade_ended(minute(23), "4.21.1", true);
        assert_eq!(found(&monitor), ["error upgrade-available"]);
    }

    #[test]
    fn a_change_of_reason_does_not_renew_an_excuse() {
        let mut monitor = monitoring("console", "4.21.0");
        monitor.upgrade_started(minute(1));
        for (at, reason) in [(2, "RouteHealth_FailedGet"), (8, "RouteHealth_StatusError")] {
            let mut down = status("False", "False", "4.21.0");
            down.conditions[0].reason = reason.into();
            monitor.observe(Moment::exactly(minute(at)), "console", Some(&down), false);
        }
        monitor.observe(Moment::exactly(minute(14)), "console", Some(&status("True", "False", "4.21.1")), false);
        monitor.upgrade_ended(minute(20), "4.21.1", true);
        assert_eq!(found(&monitor)[0], "error upgrade-available");
    }

    #[rstest]
    #[case("dns", "False", &["error upgrade-version"])]
    #[case("machine-config", "False", &[])]
    #[case("machine-config", "True", &["error upgrade-settles"])]
    fn a_slow_or_unsettled_operator(#[case] operator: &str, #[case] progressing: &str, #[case] expected: &[&str]) {
        let mut monitor = monitoring(operator, "4.21.0");
        monitor.upgrade_started(minute(1));
        monitor.observe(Moment::exactly(minute(2)), operator, Some(&status("True", "True", "4.21.0")), false);
        monitor.observe(Moment::exactly(minute(60)), operator, Some(&status("True", progressing, "4.22.0")), false);
        monitor.upgrade_ended(minute(70), "4.22.0", true);
        assert_eq!(found(&monitor), expected);
    }
}
