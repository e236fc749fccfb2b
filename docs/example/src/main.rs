//! A suite with the whole command line of operator-e2e. Try `cargo run -- list`.

use std::process::ExitCode;
use std::time::Duration;

use operator_e2e::k8s_openapi::api::apps::v1::Deployment;
use operator_e2e::{Cx, Degraded, Expect, Meta, RustCase, State, Step, Stop};

const MINUTE: Duration = Duration::from_secs(60);

fn is_rolled_out(deployment: &Deployment) -> bool {
    let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas);
    ready == deployment.spec.as_ref().and_then(|spec| spec.replicas)
}

async fn comes_back(cx: &mut Cx, operand: &str) -> Result<(), Stop> {
    let deployment: Deployment = cx.get_as(operand).await?;
    let rolled_out = State::by("it is rolled out", is_rolled_out);
    let step = Step::new("Delete the operand")
        .delete(&deployment)
        .expect(Expect::object(operand).sequence([State::absent(), rolled_out]).within(5 * MINUTE))
        .expect(Expect::operator("baremetal").never(Degraded.is(true)));
    cx.step(step).await
}

fn main() -> ExitCode {
    operator_e2e::main(["metal3", "metal3-image-customization"].map(|name| {
        let operand = format!("deployment/{name} -n openshift-machine-api");
        let meta = Meta::new(&format!("{name}-rolls-out"), "A deleted operand is rolled out again")
            .disturbs("baremetal")
            .changes(&operand);
        RustCase::new(meta, async move |cx| comes_back(cx, &operand).await)
    }))
}
