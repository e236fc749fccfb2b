//! Bug 1702875: machine-api and cluster-autoscaler reported Failing, and no Degraded.

use crate::{Cx, Expect, Importance, Meta, State, StatusRule, Step, Stop};

/// What the case declares.
pub fn meta() -> Meta {
    Meta::new("operators-have-core-conditions", "Every operator has Available, Progressing and Degraded, and none has Failing")
        .description("Degraded replaced Failing before 4.1. An operator that keeps the old name hides its trouble from the version operator.")
        .bug("https://bugzilla.redhat.com/show_bug.cgi?id=1702875")
        .importance(Importance::High)
        .tag("founding")
        .tag("contract")
        .requires(r#"{version: ">=4.1"}"#)
        .watches("co")
        .limit("2m")
        .outline("Read machine-api and cluster-autoscaler", "Both exist, unless the capability MachineAPI is off")
        .outline("Read every ClusterOperator", "Each has Available, Progressing and Degraded, and none has Failing")
}

/// Its steps.
pub async fn run(cx: &mut Cx) -> Result<(), Stop> {
    let exists = |operator| Expect::operator(operator).is(State::present());
    let step = Step::new("The operators of the report exist").when("{capabilities: MachineAPI}");
    cx.step(step.expect(exists("machine-api")).expect(exists("cluster-autoscaler"))).await?;
    let operators = cx.get("co").await?;
    let mut complaints = Vec::new();
    for operator in &operators {
        let name = operator["metadata"]["name"].as_str().unwrap_or_default();
        let own = [StatusRule::ConditionsPresent, StatusRule::NoFailing]
            .into_iter()
            .filter_map(|rule| rule.complaint(operator));
        complaints.extend(own.map(|complaint| format!("{name}: {complaint}")));
    }
    complaints.extend(operators.is_empty().then(|| "there is no ClusterOperator".to_owned()));
    cx.check(
        "each operator has Available, Progressing and Degraded, and none has Failing",
        (!complaints.is_empty()).then(|| complaints.join("; ")),
    )
}
