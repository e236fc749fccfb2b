//! `audit` on saved output.

use std::process::Command;

use rstest::rstest;
use serde_json::Value;

use crate::support::binary::{BINARY, Desk};
use crate::support::cluster::parse;
use crate::support::output_of;

const OLD: &str = include_str!("stored/operators-4.0.yaml");

fn report(desk: &Desk, path: &str) -> Value {
    serde_json::from_str(&desk.run(&format!("audit {path} --format json")).exits(1).text).unwrap()
}

fn clean_report() -> Value {
    let desk = Desk::new();
    desk.write("co.yaml", OLD);
    report(&desk, "co.yaml")
}

#[test]
fn the_faults_of_early_releases_are_findings() {
    let desk = Desk::new();
    desk.write("co.yaml", OLD);
    insta::assert_snapshot!(desk.run("audit co.yaml").exits(1).text);
}

fn items() -> Vec<Value> {
    parse(OLD)["items"].as_array().unwrap().clone()
}

#[rstest]
#[case::crlf_and_bom(format!("\u{feff}{}", OLD.replace('\n', "\r\n")))]
#[case::json(parse(OLD).to_string())]
#[case::documents(items().iter().map(|item| format!("---\n{}", serde_saphyr::to_string(item).unwrap())).collect())]
#[case::json_stream(items().iter().map(|item| format!("{item:#}\n")).collect())]
#[case::pasted(format!("[kni@provisionhost-0-0 ~]$ oc get co -o yaml\n{OLD}[kni@provisionhost-0-0 ~]$ "))]
#[case::pasted_json(format!("kni@host:~/lab$ oc get co -o json\r\n{:#}\r\nkni@host:~/lab$ \r\n", parse(OLD)))]
#[case::pasted_thrice(items().iter().map(|item| format!("# oc get co x -o yaml\n{}", serde_saphyr::to_string(item).unwrap())).collect())]
#[case::fenced(format!("```yaml\n{OLD}```\n"))]
#[case::fancy_prompt(format!("➜  ~ oc get co -o yaml\n{OLD}"))]
fn saved_forms_read_the_same(#[case] text: String) {
    let desk = Desk::new();
    let file = std::fs::File::open(desk.write("saved.txt", text)).unwrap();
    let piped = desk.spawn(desk.command(BINARY).args(["audit", "-", "--format=json"]).stdin(file)).finish().exits(1);
    assert_eq!(
        [report(&desk, "saved.txt"), serde_json::from_str(&piped.text).unwrap()],
        [clean_report(), clean_report()]
    );
}

#[test]
fn folders_and_archives_read_the_same() {
    let desk = Desk::new();
    let gathered = "must-gather/quay-image/cluster-scoped-resources/config.openshift.io";
    desk.write(&format!("{gathered}/clusteroperators.yaml"), OLD);
    desk.write("must-gather/quay-image/namespaces/x/broken.yaml", "ClusterOperator: [");
    for mut item in items() {
        let name = item["metadata"]["name"].as_str().unwrap().to_owned();
        desk.write(&format!("{gathered}/clusteroperators/{name}.yaml"), item.to_string());
        item.as_object_mut().unwrap().remove("kind");
        desk.write(&format!("insights/config/clusteroperator/{name}"), item.to_string());
    }
    for folder in ["must-gather", "insights"] {
        output_of(Command::new("tar").current_dir(desk.path("")).args(["czf", &format!("{folder}.tar.gz"), folder]));
        assert_eq!(
            [report(&desk, folder), report(&desk, &format!("{folder}.tar.gz"))],
            [clean_report(), clean_report()]
        );
    }
}

#[rstest]
#[case::no_operator("apiVersion: v1\nkind: List\nitems: []".into(), "no ClusterOperator was found")]
#[case::table("NAME VERSION AVAILABLE\ndns 4.14.1 True".into(), "oc get clusteroperators -o yaml")]
#[case::cut_short("a: b\nitems: [{".into(), "dump:2: not valid YAML")]
#[case::deep(format!("a: {}", "[".repeat(100_000)), "limit")]
#[case::deep_json("[".repeat(100_000), "limit")]
#[case::aliases((1..12).fold("a0: &a0 x\n".to_owned(), |text, level| format!("{text}a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))), "limit")]
#[case::huge("#".repeat((64 << 20) + 1), "64 MiB")]
fn bad_dumps_are_refused(#[case] text: String, #[case] message: &str) {
    let desk = Desk::new();
    desk.write("dump", text);
    desk.run("audit dump").exits(2).says(message);
}

#[test]
fn known_issues_and_strict_apply_to_findings() {
    let desk = Desk::new();
    desk.write("co.json", items()[1].to_string());
    let entry = |rule: &str, rest: &str| {
        format!(
            "- {{bug: 'https://bugs.example.com/2', rule: {rule}, operator: openshift-samples, expires: 2999-01-01, {rest}}}\n"
        )
    };
    desk.write("known.yaml", entry("available", "longest: 3h") + &entry("not-degraded", "reason: ImportFailed"));
    desk.run("audit co.json --known-issues known.yaml").exits(0);
    desk.write("known.yaml", entry("available", "longest: 1h") + &entry("not-degraded", "reason: ImportFailed"));
    desk.run("audit co.json --known-issues known.yaml").exits(1).says("no longer matches");

    let mut add_on = items()[1].clone();
    add_on["status"] = parse(
        "{conditions: [{type: Available, status: 'True', lastTransitionTime: &t '2019-04-25T03:00:00Z'}, {type: Progressing, status: 'False', lastTransitionTime: *t}, {type: Degraded, status: 'False', lastTransitionTime: *t}]}",
    );
    desk.write("co.json", add_on.to_string());
    desk.run("audit co.json").exits(0).says("0 errors, 2 warnings");
    desk.run("audit co.json --strict").exits(1);
}
