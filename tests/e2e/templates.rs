//! The templates of nightly jobs.

use crate::support::binary::Desk;
use crate::support::repository;

#[rstest::rstest]
#[case("Jenkinsfile", "")]
#[case("github-actions.yaml", "")]
#[case("cronjob.yaml", "")]
#[case("indexed-job.yaml", "")]
// It has no lab file that could allow these.
#[case("openshift-ci/operator-e2e/run/operator-e2e-run-commands.sh", "--skip-tag upgrade")]
fn a_template_runs_the_teams_cases_and_each_fits_its_deadline(#[case] file: &str, #[case] selection: &str) {
    let text = std::fs::read_to_string(repository().join("ci/nightly").join(file)).unwrap();
    assert!(text.contains("cases --built-in"));
    let deadline = regex::Regex::new(r"--deadline \w+").unwrap().find(&text).unwrap().as_str();
    let desk = Desk::new();
    desk.case("ours", "steps: [{expect: [{object: ns/default, is: present}]}]");
    let plan = desk.run(&format!("plan cases --built-in {deadline} {selection}")).exits(0);
    let plan = plan.says("ours: The case ours (it waits for nothing)").says("rolling-reboot: ");
    assert!(!plan.text.contains("warning"), "{}", plan.text);
}

#[test]
fn plan_names_a_case_that_would_never_start() {
    Desk::new().run("plan --deadline 5h").says("warning: upgrade-transition-times may take 5h");
}
