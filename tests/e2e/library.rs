//! The rstest fixture. It is set up by the environment, so its tests run in a process of their own.

use operator_e2e::{Expect, Lab, Meta, Step, lab};
use rstest::rstest;

use crate::support::binary::Desk;
use crate::undo::{OWNED, stocked_cluster};

fn deleting(id: &str) -> Meta {
    Meta::new(id, "Deletes a ConfigMap").changes("cm/deleted")
}

fn delete() -> Step {
    Step::new("Delete it").delete("cm/deleted").expect(Expect::object("cm/deleted").becomes("absent").within("1m"))
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn inner(
    lab: Lab,
    #[values("passes", "panics", "ignores-a-failure", "undeclared", "overruns", "judges-nothing")] ending: &str,
) {
    let meta = if ending == "overruns" { deleting(ending).limit("3s") } else { deleting(ending) };
    lab.case(meta, async |cx| {
        if ending == "judges-nothing" {
            return Ok(());
        }
        cx.step(delete()).await?;
        match ending {
            "panics" => panic!("an assertion of the test's own"),
            "ignores-a-failure" => {
                drop(cx.step(Step::new("Look").expect(Expect::object("cm/patched").is("{.data.kept: other}"))).await)
            }
            "undeclared" => cx.step(Step::new("Overreach").delete("cm/patched")).await?,
            "overruns" => std::future::pending().await,
            _ => {}
        }
        Ok(())
    })
    .await;
}

#[test]
fn library_cases_share_the_lock_and_are_undone_however_they_end() {
    let cluster = stocked_cluster();
    let (before, desk) =
        (cluster.settings(&OWNED), Desk::new().with("E2E_ARGS", &format!("{} --lock-wait 0s", cluster.flag())));
    let run = desk
        .spawn(desk.command(std::env::current_exe().unwrap()).args([
            "--ignored",
            "library::inner",
            "--test-threads=6",
            "--show-output",
        ]))
        .finish();
    let run = run
        .says("2 passed; 4 failed")
        .says("PASS: passes")
        .says("SKIP: judges-nothing")
        .says("the case panicked: an assertion of the test's own");
    run.says(".data.kept=\"old\"")
        .says("at tests/e2e/library.rs:")
        .says("does not declare .changes(\"cm/patched\")")
        .says("ran past its limit");
    assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before, vec![]));
}
