//! machine-api's version and transition times after an upgrade.
//!
//! The report expects every condition's time to move. A correct operator stays Available, so that time stays too.

use crate::{Available, Cx, Expect, Importance, Meta, Need, Progressing, State, StatusRule, Step, Stop};

const OPERATOR: &str = "co/machine-api";

/// What the case declares.
pub fn meta() -> Meta {
    Meta::new("upgrade-transition-times", "An upgrade moves machine-api's version and Progressing's lastTransitionTime")
        .description("Support reads lastTransitionTime to tell when an operator last rolled out, and must-gather follows relatedObjects.")
        .importance(Importance::High)
        .tag("founding")
        .tag("machine-api")
        .tag("upgrade")
        .requires("{exists: co/machine-api}")
        .disturbs("machine-api")
        .watches(OPERATOR)
        .uses(Need::Upgrade)
        .limit("5h")
        .outline("Upgrade the cluster", "Progressing is False, and its lastTransitionTime has moved; Available is True")
        .outline("Read the operator's status", "The version `operator` is the new one, no lastTransitionTime is null, and relatedObjects is not empty")
}

/// Its steps.
pub async fn run(cx: &mut Cx) -> Result<(), Stop> {
    let rolled_out = Expect::object(OPERATOR).is(Progressing.is(false).transitioned(true).and(Available.is(true)));
    cx.step(Step::new("Upgrade the cluster").upgrade().expect(rolled_out)).await?;

    let cluster = cx.get_one("clusterversion/version").await?;
    let at_new_version = State::field(
        r#".status.versions[?(@.name=="operator")].version"#,
        cluster["status"]["desired"]["version"].clone(),
    );
    cx.step(Step::new("Read the operator's version").expect(Expect::object(OPERATOR).is(at_new_version))).await?;

    let operator = cx.get_one(OPERATOR).await?;
    for rule in [StatusRule::TransitionTime, StatusRule::RelatedObjects] {
        cx.check(&format!("{OPERATOR} keeps the rule {}", rule.word()), rule.complaint(&operator))?;
    }
    Ok(())
}
