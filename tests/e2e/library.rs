//! The rstest fixture. It is set up by the environment, so its tests run in a process of their own.

use std::time::Duration;

use operator_e2e::k8s_openapi::api::core::v1::ConfigMap;
use operator_e2e::kube::api::{Api, DeleteParams};
use operator_e2e::{Available, Expect, Lab, Meta, Need, State, Step, Verdict, lab};
use rstest::rstest;

use crate::support::binary::{Desk, Finished};
use crate::support::until;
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
    let before = cluster.settings(&OWNED);
    let desk = Desk::new().with("E2E_ARGS", &format!("{} --lock-wait 0s", cluster.flag()));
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

/// Runs the ignored tests whose names hold `filter`, at once, in a process that has `arguments` for its fixture.
fn run_inner(filter: &str, arguments: &str) -> Finished {
    let desk = Desk::new().with("E2E_ARGS", arguments);
    let mut tests = desk.command(std::env::current_exe().unwrap());
    desk.spawn(tests.args(["--ignored", filter, "--test-threads=4", "--show-output"])).finish()
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn typed_inner(lab: Lab) {
    let meta = Meta::new("typed", "Uses Rust's types").changes("cm").limit(Duration::from_secs(120));
    let verdict = lab.case(meta, async |cx| {
        let mut map: ConfigMap = cx.get_as("cm/deleted").await?;
        let gone = Expect::object(&map).sequence([State::present(), State::absent()]).within(Duration::from_secs(60));
        cx.step(Step::new("Delete it").delete(&map).expect(gone)).await?;
        map.metadata.name = Some("copy".into());
        let has_one_key =
            State::by("it has one key", |map: &ConfigMap| map.data.as_ref().is_some_and(|data| data.len() == 1));
        let copied = Expect::object(&map).is(has_one_key.and(State::field(".data.site", "settings")));
        cx.step(Step::new("Copy it").apply(&map).expect(copied)).await?;

        let maps = Api::<ConfigMap>::default_namespaced(cx.client());
        assert_eq!(maps.get("copy").await?.data, map.data);
        assert_eq!(maps.get_opt("deleted").await?, None);
        assert!(maps.delete("patched", &DeleteParams::default()).await.unwrap_err().to_string().contains("only reads"));
        Ok(())
    });
    assert_eq!(verdict.await, Verdict::Passed);
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn typed_inner_failure(lab: Lab) {
    let is_empty = State::by("it is empty", |map: &ConfigMap| map.data.is_none());
    let step = Step::new("Look").expect(Expect::object("cm/signal").is(is_empty));
    lab.case(Meta::new("closure", "Fails by a closure"), async |cx| cx.step(step).await).await;
}

#[test]
fn objects_durations_and_closures_are_typed_and_the_client_only_reads() {
    let cluster = stocked_cluster();
    let before = cluster.settings(&OWNED);
    run_inner("library::typed_inner", &cluster.flag()).says("1 passed; 1 failed").says("signal: it is empty: false");
    assert_eq!(cluster.settings(&OWNED), before);
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn upgrading_inner(lab: Lab, #[values("one", "two")] id: &str) {
    let step = Step::new("Upgrade").upgrade().expect(Expect::operator("baremetal").stays(Available.exists()));
    lab.case(Meta::new(id, "Upgrades").uses(Need::Upgrade).watches("co"), async |cx| cx.step(step).await).await;
}

#[test]
fn a_second_upgrade_test_does_not_pass_on_the_first_ones_upgrade() {
    run_inner("library::upgrading_inner", "--sandbox").says("1 passed; 1 failed").says("has had its one upgrade");
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn dropped_inner(lab: Lab) {
    let (deleted, is_deleted) = tokio::sync::oneshot::channel();
    let case = lab.case(deleting("dropped"), async |cx| {
        cx.step(delete()).await?;
        deleted.send(()).unwrap();
        std::future::pending().await
    });
    tokio::select! { _ = case => unreachable!(), _ = is_deleted => {} }
    println!("dropped it");
    std::future::pending().await
}

#[rstest]
#[tokio::test]
#[ignore = "run by the test below"]
async fn reading_inner(lab: Lab) {
    let step = Step::new("Look").expect(Expect::object("cm/deleted").is(State::present()));
    lab.case(Meta::new("reads", "Reads"), async |cx| cx.step(step).await).await;
}

#[test]
fn a_dropped_case_lets_go_of_the_lock_and_a_reader_undoes_what_it_left() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_ARGS", &cluster.flag());
    let mut tests = desk.command(std::env::current_exe().unwrap());
    let mut started = desk.spawn(tests.args(["--ignored", "library::dropped_inner", "--nocapture"]));
    started.await_text("dropped it");
    until("the lock to be free", || {
        (cluster.get("lease/lab -n operator-e2e")["spec"]["holderIdentity"] == "").then_some(())
    });
    run_inner("library::reading_inner", &cluster.flag()).exits(0).says("PASS: reads");
}
