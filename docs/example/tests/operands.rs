//! A suite that is kept outside operator-e2e. Run it with `cargo test`.

use operator_e2e::{Expect, Lab, Meta, Step, Verdict, lab};
use rstest::rstest;

#[rstest]
#[case("metal3")]
#[case("metal3-image-customization")]
#[tokio::test]
async fn a_deleted_operand_comes_back(lab: Lab, #[case] name: &str) {
    let operand = format!("deployment/{name} -n openshift-machine-api");
    let meta = Meta::new(&format!("{name}-comes-back"), "The baremetal operator brings back a deleted operand")
        .requires(r#"{version: ">=4.10", exists: provisioning}"#)
        .disturbs("baremetal")
        .changes(&operand)
        .recovered(Expect::object(&operand).is("{.status.readyReplicas: {at-least: 1}}"));

    let verdict = lab
        .case(meta, async |cx| {
            let before = cx.get_one(&operand).await?;
            let step = Step::new("Delete the operand")
                .delete(&operand)
                .expect(Expect::object(&operand).becomes("recreated").within("5m"))
                .expect(Expect::object("co/baremetal").never("{Degraded: True}"));
            cx.step(step).await?;

            let after = cx.get_one(&operand).await?;
            let is_same = after["spec"]["selector"] == before["spec"]["selector"];
            cx.check("it has the same selector", (!is_same).then(|| after["spec"]["selector"].to_string()))
        })
        .await;

    // A failure has panicked by now, but a skip has not.
    assert_eq!(verdict, Verdict::Passed);
}
