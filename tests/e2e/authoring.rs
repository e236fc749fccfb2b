//! The commands that need no cluster, and the checks that come before any cluster is touched.

use operator_e2e::internal::LabFile;
use rstest::rstest;
use serde_json::Value;

use crate::support::binary::Desk;
use crate::support::cluster::parse;
use crate::support::repository;

#[rstest]
fn a_bad_case_file_gets_exit_2_with_its_line_and_a_suggestion(#[values("check", "list", "plan", "run")] command: &str) {
    let desk = Desk::new();
    desk.case("typo", "steps:\n  - expect:\n      - object: co/dns\n        becoms: healthy");
    desk.write("cases/utf16.yaml", [0xff, 0xfe, b'i', 0]);
    let run = desk
        .run(&format!("{command} cases"))
        .exits(2)
        .says("cases/typo.yaml:6: unknown key `becoms`; did you mean `becomes`?");
    assert!(!run.says("cases/utf16.yaml:1: this is not UTF-8").artifacts.exists());
}

#[rstest]
#[case("KUBECONFIG", "/some/file", "run", "--sandbox")]
#[case("E2E_LAB", "", "run", "--lab FILE")]
#[case("E2E_LAB", "missing.yaml", "run", "cannot read missing.yaml")]
#[case("A", "", "run --id delete-provisioning", "did you mean `delete-provisioning-cr`?")]
#[case("A", "", "run --id my-own", "name your own file or folder")]
#[case("A", "", "run --skip-tag upgarde", "did you mean `upgrade`?")]
#[case("A", "", "run --tag dns --skip-tag reboot", "no case is selected")]
#[case("A", "", "run --bug provisioning-not-found --release 4.8", "applies from release 4.10")]
#[case("A", "", "run --ssh kni@lab --bug degraded-missing", "cannot go with --ssh")]
#[case("A", "", "run --deadline 90", "has no unit")]
#[case("A", "", "restore", "name the lab")]
fn bad_usage_touches_no_cluster(
    #[case] variable: &'static str,
    #[case] value: &str,
    #[case] arguments: &str,
    #[case] message: &str,
) {
    assert!(!Desk::new().with(variable, value).run(arguments).exits(2).says(message).artifacts.exists());
}

#[test]
fn plan_shows_each_change_and_its_undo() {
    insta::assert_snapshot!(
        Desk::new().run("plan --id delete-provisioning-cr,restart-kubelet,upgrade-transition-times").exits(0).text
    );
}

fn listed(desk: &Desk, arguments: &str) -> Vec<String> {
    desk.run(&format!("list {arguments}"))
        .exits(0)
        .text
        .lines()
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .collect()
}

#[test]
fn shards_split_the_cases_evenly_and_repeatably() {
    let desk = Desk::new();
    let shards = [1, 2, 3, 4].map(|index| listed(&desk, &format!("--shard {index}/4")));
    let mut together = shards.concat();
    let mut all = listed(&desk, "");
    together.sort();
    all.sort();
    assert_eq!(together, all);
    assert!(shards[0].len() - shards[3].len() <= 1);
    assert_eq!(listed(&desk, &format!("{} --shard 2/4", repository().join("suites").display())), shards[1]);
}

#[test]
fn an_opt_in_case_runs_only_when_it_is_named() {
    let plans_it = |arguments: &str| {
        Desk::new().run(&format!("plan {arguments}")).exits(0).text.contains("etcd-not-degraded-on-reboot")
    };
    assert_eq!(["", "--tag reboot", "--id etcd-not-degraded-on-reboot"].map(plans_it), [false, false, true]);
}

#[test]
fn check_takes_a_condition_with_a_domain_and_keeps_no_large_pattern() {
    let desk = Desk::new();
    let expectation = r"{object: co/a, is: {example.com/Synced: {message: {matches: '\w{100}'}}}}";
    desk.case("patterns", &format!("steps: [{{expect: [{}]}}]", [expectation; 40].join(", ")));
    let (run, megabytes) = crate::support::binary::with_peak_memory(desk.start("check cases"));
    run.exits(0);
    assert!(megabytes < 100, "{megabytes} MB");
}

#[test]
fn the_starter_case_passes_and_is_never_overwritten() {
    let desk = Desk::new();
    desk.run("new cases/mine").exits(0);
    desk.run("new cases/mine.yaml").exits(2);
    desk.write("cases/manifest.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: mine}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: mine}\n");
    desk.case(
        "applies",
        "disturbs: []\nsteps: [{apply: manifest.yaml, expect: [{object: cm/a -n mine, becomes: present, within: 1m}]}]",
    );
    desk.run("run cases").exits(0).judged("mine", "passed", "").judged("applies", "passed", "");
}

#[rstest]
fn completions_name_the_commands(#[values("bash", "zsh", "fish")] shell: &str) {
    Desk::new().run(&format!("completions {shell}")).exits(0).says("restore").says("lock-wait");
}

fn schema(kind: &str) -> Value {
    serde_json::from_str(&Desk::new().run(&format!("schema {kind}")).exits(0).text).unwrap()
}

#[rstest]
#[case("case", "suites")]
#[case("case", "fixtures/starter-case.yaml")]
#[case("lab", "fixtures/labs")]
fn shipped_files_fit_their_schema(#[case] kind: &str, #[case] path: &str) {
    let validator = jsonschema::validator_for(&schema(kind)).unwrap();
    let files = walkdir::WalkDir::new(repository().join(path))
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "yaml"));
    for file in files {
        let mut content = parse(&std::fs::read_to_string(file.path()).unwrap());
        assert_eq!(
            validator.iter_errors(&content).map(|error| error.to_string()).collect::<Vec<_>>(),
            [""; 0],
            "{}",
            file.path().display()
        );
        assert!(kind != "lab" || LabFile::read(file.path()).is_ok());
        content["misspelt"] = true.into();
        assert!(!validator.is_valid(&content));
    }
}
