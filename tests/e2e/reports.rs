//! Every output, rebuilt from a stored record and read by its real consumers.

use std::process::Command;

use rstest::rstest;
use serde_json::Value;

use crate::support::binary::{Desk, Finished};
use crate::support::cluster::{TestCluster, parse};
use crate::support::{CHROMIUM, output_of, repository, tool};

/// A run that was stored in format 1. It must open in every later release, so it is never regenerated.
pub const TIMELINE: &str = include_str!("stored/format-1/timeline.jsonl");

pub fn rebuilt(desk: &Desk, name: &str, timeline: &str) -> Finished {
    desk.write(&format!("{name}/timeline.jsonl"), timeline);
    desk.run(&format!("report {name}")).exits(0).with_artifacts(desk.path(name))
}

#[rstest]
fn snapshots(
    #[values(
        "console",
        "results.json",
        "junit_operator-e2e.xml",
        "polarion.xml",
        "e2e-summary.html",
        "bugs/delete-provisioning-cr.txt"
    )]
    file: &str,
) {
    let desk = Desk::new();
    let run = rebuilt(&desk, "night", TIMELINE);
    let content = if file == "console" { run.text } else { run.file(file) };
    let without_style = content.split_once("<style>").map_or(content.clone(), |(head, rest)| {
        format!("{head}{}", rest.split_once("</style>").unwrap().1).replace("><", ">\n<")
    });
    insta::assert_snapshot!(file.replace('/', "-"), without_style);
}

#[test]
fn the_export_snapshot() {
    insta::assert_snapshot!(
        Desk::new()
            .run("polarion export --project DEMO --id delete-provisioning-cr,survives-restart[baremetal]")
            .exits(0)
            .text
    );
}

#[test]
fn stored_results_of_format_1_serve_as_a_baseline_and_newer_formats_are_refused() {
    let desk = Desk::new();
    desk.write("old/results.json", include_str!("stored/format-1/results.json"));
    rebuilt(&desk, "night", TIMELINE);
    desk.run("report night --baseline old").exits(0).says("delete-provisioning-cr; still failing");
    desk.write("newer/timeline.jsonl", TIMELINE.replacen("\"format\":1", "\"format\":3", 1));
    desk.run("report newer").exits(2).says("use a newer operator-e2e");
    desk.write(
        "added-to/timeline.jsonl",
        TIMELINE.replacen("\n{", "\n{\"at\":0,\"event\":\"of-a-later-release\",\"x\":1}\n{", 1),
    );
    desk.run("report added-to").exits(0).says("2 passed, 1 failed, 1 skipped");
    desk.write("damaged/timeline.jsonl", TIMELINE.replacen("\n{", "\n?", 1));
    desk.run("report damaged").exits(2).says("timeline.jsonl:2");
}

#[test]
fn a_record_cut_at_any_point_gives_no_more_passes_and_no_false_all_clear() {
    let desk = Desk::new();
    let cut = TIMELINE.find("\"undo-done\"").unwrap();
    let results = rebuilt(&desk, "killed", &TIMELINE[..cut]).says("NOT restored").results();
    assert_eq!([&results["lab_clean"], &results["finished"]], [false, false]);
    assert!(results["cases"].as_array().unwrap().iter().any(|case| case["verdict"] == "blocked"));
}

#[test]
fn a_much_slower_step_is_noted() {
    let desk = Desk::new();
    let slowed = |line: &str| {
        let mut entry: Value = serde_json::from_str(line).unwrap();
        entry["at"] = (entry["at"].as_f64().unwrap() * 60.0).into();
        format!("{entry}\n")
    };
    rebuilt(&desk, "before", TIMELINE);
    rebuilt(&desk, "after", &TIMELINE.lines().map(slowed).collect::<String>());
    desk.run("report after --baseline before").says("delete-samples-config; \"Delete the samples Config\" took");
}

#[test]
fn runs_merge_into_one_table_by_lab_and_release() {
    let desk = Desk::new();
    rebuilt(&desk, "one", TIMELINE);
    rebuilt(
        &desk,
        "two",
        &TIMELINE
            .replace("\"lab\":\"sandbox\"", "\"lab\":\"lab8\"")
            .replace("\"release\":\"4.22.0\"", "\"release\":\"4.18.3\"")
            .replace("\"failed\"", "\"passed\""),
    );
    let run = desk.run("report one two one --artifacts merged").exits(0).with_artifacts(desk.path("merged"));
    insta::assert_snapshot!(run.text);
    assert!(
        run.file("e2e-summary.html").contains("lab8 4.18.3")
            && run.file("junit_operator-e2e.xml").contains("operator-e2e-lab8_4_18_3")
    );
    desk.run("report one two --artifacts one").exits(2);
}

fn python(script: &str, file: &std::path::Path) -> String {
    output_of(Command::new(tool("python/bin/python")).args(["-c", script]).arg(file)).trim().to_owned()
}

fn read_by_junitparser(run: &Finished) -> String {
    let script = "import sys, junitparser\nsuite = next(iter(junitparser.JUnitXml.fromfile(sys.argv[1])))\n\
                  print(suite.tests, suite.failures, suite.errors, suite.skipped, *sorted(type(r).__name__ for c in suite for r in c.result))";
    python(script, &run.artifacts.join("junit_operator-e2e.xml"))
}

fn read_by_dump2polarion(run: &Finished) -> String {
    let script = "import sys\nfrom dump2polarion.results.junittools import import_junit\n\
                  print(*sorted(r['id'] + '=' + r['verdict'] for r in import_junit(sys.argv[1]).results))";
    python(script, &run.artifacts.join("polarion.xml"))
}

#[test]
fn junitparser_and_dump2polarion_read_the_right_verdicts() {
    let desk = Desk::new();
    let run = rebuilt(&desk, "night", TIMELINE);
    assert_eq!(read_by_junitparser(&run), "4 1 0 1 Failure Skipped");
    assert_eq!(read_by_dump2polarion(&run), "OCP-37706=skipped OCP-38155=failed");
    let passing =
        rebuilt(&desk, "passing", &TIMELINE.replace("\"failed\"", "\"passed\"").replace("\"skipped\"", "\"blocked\""));
    assert_eq!(
        [read_by_junitparser(&passing), read_by_dump2polarion(&passing)],
        ["4 0 1 0 Error", "OCP-37706=failed OCP-38155=passed"]
    );
}

/// Loads the page in Chromium, and returns the value of a JavaScript expression.
fn in_browser(desk: &Desk, page: &str, expression: &str) -> String {
    // The page's own policy forbids scripts, so it is lifted for the probe.
    let probe = format!(
        "<script>addEventListener('load', () => {{ document.documentElement.textContent = 'RESULT ' + ({expression}) + ' END' }})</script>"
    );
    let file = desk.write("probed.html", page.replace("default-src 'none'", "img-src 'none'") + &probe);
    let dom = output_of(
        desk.command("chromium")
            .args(CHROMIUM)
            .args(["--window-size=1280,900", "--dump-dom"])
            .arg(format!("file://{}", file.display())),
    );
    dom.split_once("RESULT ").and_then(|(_, rest)| rest.split_once(" END")).unwrap().0.to_owned()
}

#[test]
fn a_blip_stays_visible_in_a_three_hour_run_and_shows_its_reason_on_focus() {
    let desk = Desk::new();
    let long_night = format!("{TIMELINE}{{\"at\":10800,\"event\":\"run-ended\"}}\n");
    let page = rebuilt(&desk, "night", &long_night).file("e2e-summary.html");
    let expression = "(() => {
        const blip = [...document.querySelectorAll('body > .chart i.bad')].find(i => /for \\d+ms/.test(i.dataset.tip));
        blip.scrollIntoView();
        const box = blip.getBoundingClientRect(), top = document.elementFromPoint(box.x + 1, box.y + 5);
        const reason = [...document.querySelectorAll('body > .chart i')].find(i => i.dataset.tip.includes('ProvisioningCRNotFound'));
        reason.focus();
        return [box.width >= 4, top === blip, getComputedStyle(reason, '::after').content.includes('Provisioning CR not found'), performance.getEntriesByType('resource').length];
    })()";
    assert_eq!(in_browser(&desk, &page, expression), "true,true,true,0");
}

#[test]
fn hostile_text_stays_text_in_every_output() {
    let cluster = TestCluster::with_operator_type();
    let desk = Desk::new();
    let hostile = "<script>alert(1)</script><img src=x onerror=alert(1)>]]>&amp;\"'\u{1b}[2J\u{7}\u{0}\u{9b}\u{202e}\r\nFAIL: forged\n";
    cluster.operator("hostile");
    cluster.set_available("hostile", "True", "");
    let condition = serde_json::json!({"type": "Available", "status": "False", "reason": hostile, "message": hostile.to_owned() + &"m".repeat(1 << 20)});
    cluster.patch_status(
        "co/hostile",
        &serde_json::json!({"conditions": [condition, {"type": hostile, "status": hostile}]}),
    );
    desk.case("hostile", "polarion: DEMO-1\nsteps: [{expect: [{object: co/hostile, stays: healthy, for: 1s}]}]");
    let run = desk
        .run(&format!("run cases --polarion-project DEMO {}", cluster.flag()))
        .exits(1)
        .says("<script>alert(1)</script>")
        .says("more bytes");
    let audit = desk.run(&format!("audit {}", cluster.flag())).exits(1);
    assert!(!(run.all_output() + &audit.text).contains(['\u{1b}', '\u{7}', '\u{0}', '\u{9b}', '\u{202e}', '\r']));
    assert!(!(run.text.clone() + &audit.text).lines().any(|line| line.trim_start().starts_with("FAIL: forged")));
    for file in ["results.json", "timeline.jsonl", "junit_operator-e2e.xml", "polarion.xml", "e2e-summary.html"] {
        assert!(run.file(file).len() < 200_000, "{file} is {} bytes", run.file(file).len());
    }
    assert_eq!([read_by_junitparser(&run), read_by_dump2polarion(&run)], ["1 1 0 0 Failure", "DEMO-1=failed"]);
    let expression =
        "[document.querySelectorAll('script, img').length, document.body.innerText.includes('<img src=x')]";
    assert_eq!(in_browser(&desk, &run.file("e2e-summary.html"), expression), "1,true", "the one script is the probe");

    let live = run.file("results.json");
    desk.run(&format!("report {}", run.artifacts.display())).exits(0);
    assert_eq!(run.file("results.json"), live, "a rebuilt report equals the live one");
}

#[test]
fn the_kubernetes_job_templates_pass_a_server_side_dry_run() {
    let cluster = TestCluster::bare();
    for file in ["cronjob.yaml", "indexed-job.yaml"] {
        let manifest = parse(&std::fs::read_to_string(repository().join("ci/nightly").join(file)).unwrap());
        let target = cluster.target(&operator_e2e::internal::Objects::of_manifest(&manifest).unwrap().to_string());
        let created = cluster.call(
            operator_e2e::internal::Call::post(target.collection_path(), &manifest)
                .query("dryRun", "All")
                .query("fieldValidation", "Strict"),
        );
        assert!(created.to_string().contains("restore"));
    }
}
