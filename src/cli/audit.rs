//! `audit`.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::arguments::AuditCommand;
use super::complain;
use crate::cluster::STAND_INS;
use crate::harness::dumps::Dump;
use crate::harness::{Plan, read_known_issues};
use crate::judge::contract::{Finding, Severity, audit_cluster_version, audit_operator};
use crate::judge::{Status, excuse_findings};
use crate::model::{OPERATORS, Objects};
use crate::object::{name, text_at};
use crate::redact::presentable;
use crate::report::console::{finding_line, say};
use crate::report::stand_in_notice;
use crate::timeline::Exit;

async fn read_live(plan: &Plan) -> Result<Dump> {
    let launch = plan.look(plan.settings()).await?;
    let mut dump = Dump::default();
    for plural in [OPERATORS, "clusterversions.config.openshift.io"] {
        for object in launch.session.cluster.read(&Objects::all(plural)).await? {
            dump.add(object, "");
        }
    }
    Ok(dump)
}

/// Checks the contract on saved output or a live cluster.
pub async fn audit(command: &AuditCommand) -> Result<Exit> {
    let issues = read_known_issues(command.known_issues.as_deref())?;
    let mut dump = Dump::default();
    if command.paths.is_empty() {
        ensure!(
            command.target.is_given(),
            "give saved output as PATH (- for standard input), or a target such as --kubeconfig FILE"
        );
        match read_live(&command.target.plan()?).await {
            Ok(live) => dump = live,
            Err(error) => return Ok(complain(&error, Exit::Blocked)),
        }
    }
    ensure!(command.paths.is_empty() || !command.target.has_flag(), "give either saved output or a target, not both");
    command.paths.iter().try_for_each(|path| dump.read(path))?;
    ensure!(
        !dump.operators.is_empty(),
        "no ClusterOperator was found; save them with `oc get clusteroperators -o yaml`"
    );
    let taken = if command.paths.is_empty() { Some(Timestamp::now()) } else { dump.taken() };
    let of_operators =
        dump.operators.values().flat_map(|operator| audit_operator(name(operator), &Status::of(operator), taken));
    let mut findings: Vec<_> = of_operators
        .chain(dump.cluster_versions.values().filter_map(|version| audit_cluster_version(&Status::of(version), taken)))
        .collect();
    if command.strict {
        findings.iter_mut().for_each(Finding::make_strict);
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let version = dump.cluster_versions.values().next();
    let release = version.map(|version| presentable(text_at(version, "/status/desired/version")));
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    let used = excuse_findings(
        &mut findings,
        issues.iter().enumerate().filter(|(_, issue)| issue.is_in_force(today, release.as_deref())),
    );
    for finding in &mut findings {
        for text in [&mut finding.operator, &mut finding.message, &mut finding.reason] {
            *text = presentable(text).replace('\n', "\\n");
        }
    }
    let of_rules = issues.iter().enumerate().filter(|(_, issue)| issue.rule.is_some());
    let stale: Vec<_> = of_rules
        .filter_map(|(index, issue)| issue.staleness(today, release.as_deref(), !used.contains(&index)))
        .collect();
    let stand_ins = version.is_some_and(|version| version["metadata"]["annotations"][STAND_INS].is_string());
    if command.format == "json" {
        let report = json!({
            "operators": dump.operators.len(), "cluster_versions": dump.cluster_versions.len(), "release": release, "taken": taken,
            "stand_ins": stand_ins, "findings": findings, "stale_known_issues": stale,
        });
        say(&serde_json::to_string_pretty(&report)?);
    } else {
        let count = |severity| {
            findings.iter().filter(|finding| finding.severity == severity && finding.known.is_none()).count()
        };
        let when = taken.map(|taken| format!(", as of {taken:.0}")).unwrap_or_default();
        let tally = format!(
            "{} operators{when}: {} errors, {} warnings",
            dump.operators.len(),
            count(Severity::Error),
            count(Severity::Warning)
        );
        let remarks =
            stale.iter().map(|remark| format!("note: {remark}")).chain(stand_ins.then(|| stand_in_notice(&[])));
        say(&findings.iter().map(finding_line).chain(remarks).chain([tally]).collect::<Vec<_>>().join("\n"));
    }
    Ok(if findings.iter().any(Finding::is_fatal) { Exit::Failed } else { Exit::Success })
}
