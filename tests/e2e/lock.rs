//! One run at a time, and no more permissions than a run needs.

use crate::support::binary::Desk;
use crate::undo::{CHANGES_THEN_WAITS, OWNED, stocked_cluster};

const LOOKS: &str = "steps: [{expect: [{object: cm/signal, stays: present, for: 100ms}]}]";

#[test]
fn a_rival_waits_and_names_the_holder() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "8").with("BUILD_URL", "https://ci.example.com/job/7");
    desk.case("changes", CHANGES_THEN_WAITS);
    desk.case("looks", LOOKS);
    let run = |rest: &str| desk.start(&format!("{rest} {}", cluster.flag()));
    let mut holder = run("run cases --id changes");
    holder.await_text("Wait for the test");
    let [rival, restore, reader, doctor] =
        ["run cases --lock-wait 1s", "restore", "run cases --id looks", "doctor cases"].map(run);
    rival.finish().exits(3).judged("changes", "blocked", "job https://ci.example.com/job/7");
    restore.finish().exits(3).says("locked by");
    reader.finish().exits(0);
    doctor.finish().says("FAIL: lock: held by");
    assert_eq!(cluster.find("cm/deleted"), None, "nobody has undone a live run's changes");

    let mut patient = run("run cases --id changes --lock-wait 5m");
    patient.await_text("waiting for the lock");
    cluster.patch("cm/signal", "{data: {v: go}}");
    holder.finish().exits(0);
    patient.finish().exits(0);
}

#[test]
fn a_run_that_has_lost_its_lock_changes_nothing_more() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    desk.case(
        "changes",
        &format!("{CHANGES_THEN_WAITS}\n  - patch: {{object: cm/patched, merge: {{data: {{kept: later}}}}}}"),
    );
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("Wait for the test");
    // A pause, as of a frozen VM, during which a rival takes the lab over.
    started.signal(rustix::process::Signal::STOP);
    desk.run(&format!("restore {}", cluster.flag())).exits(0).says("taking over the lock");
    cluster.patch("cm/patched", "{data: {kept: the-rivals}}");
    cluster.patch("cm/signal", "{data: {v: go}}");
    let before = cluster.settings(&OWNED);
    started.signal(rustix::process::Signal::CONT);
    started.finish().exits(4).judged("changes", "blocked", "has lost the lab's lock");
    assert_eq!(cluster.settings(&OWNED), before);
}

#[test]
fn a_reader_needs_no_write_permission_and_a_change_needs_its_undo() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case("looks", LOOKS);
    desk.case("deletes", "steps: [{delete: cm/deleted, expect: [{object: cm/deleted, is: absent}]}]");
    let rule =
        |resources: &str, verbs: &str| format!("{{apiGroups: ['*'], resources: [{resources}], verbs: [{verbs}]}}");
    let reads = rule("configmaps, namespaces", "get, list, watch");
    let locks = rule("leases, namespaces", "'*'");
    let journals = rule("secrets", "'*'");
    let user = |name: &str, rules: &[&str]| {
        let file =
            desk.write(name, cluster.kubeconfig_with_rules(name, &format!("[{}]", rules.join(", "))).to_string());
        crate::support::until("RBAC to take effect", || {
            (desk.run(&format!("run cases --id looks --kubeconfig {name}")).code == Some(0)).then_some(())
        });
        format!("--kubeconfig {}", file.display())
    };
    let reader = user("reader", &[&reads]);
    assert_eq!(cluster.find("namespace/operator-e2e"), None);
    desk.run(&format!("doctor cases --id looks {reader}")).exits(0);
    desk.run(&format!("doctor cases {reader}")).exits(3).says("may not delete cm/deleted, which deletes needs");
    desk.run(&format!("run cases {reader}")).exits(3).judged("deletes", "blocked", "403");

    let no_journal = user("no-journal", &[&reads, &locks, &rule("secrets", "list"), &rule("configmaps", "'*'")]);
    desk.run(&format!("run cases {no_journal}")).exits(3).judged("deletes", "blocked", "the undo could not be stored");
    let no_create = user("no-create", &[&reads, &locks, &journals, &rule("configmaps", "delete")]);
    desk.run(&format!("run cases {no_create}")).exits(3).judged("deletes", "blocked", "the undo would have to create");
    cluster.get("cm/deleted");
}
