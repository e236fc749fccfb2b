//! The manual is true: its cases pass, its commands work, and its tables match the code.

use std::path::PathBuf;
use std::process::Command;

use operator_e2e::internal::{Bug, KnownIssue, RULES, SandboxOptions};
use rstest::rstest;

use crate::support::binary::{BINARY, Desk};
use crate::support::cluster::TestCluster;
use crate::support::sshd::Sshd;
use crate::support::{output_of, repository, tool};

fn read(page: &str) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let manual = std::fs::read_dir(repository().join("docs")).unwrap().flatten().map(|entry| entry.path());
    manual
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository().join("README.md")])
        .collect()
}

/// The lab, the files and the servers that the manual's commands speak of.
fn furnished_desk(cluster: &TestCluster) -> (Desk, Sshd) {
    let path = format!(
        "{}:{}:{}",
        PathBuf::from(BINARY).parent().unwrap().display(),
        tool("oc/bin").display(),
        std::env::var("PATH").unwrap()
    );
    let desk = crate::polarion::desk("planted-pass")
        .with("PATH", &path)
        .with("IMAGE", &SandboxOptions::new(None, None).unwrap().upgrade_image());
    let desk = desk.with("POLARION_URL", &crate::polarion::accepting_importer());
    let sshd = Sshd::for_lab(cluster, &desk);
    sshd.write("kni/dev-scripts/ocp/ostest/auth/kubeconfig", &sshd.read("kni/clusterconfigs/auth/kubeconfig"));
    desk.write(".ssh/config", format!("Host *\n HostName 127.0.0.1\n Port {}\n", sshd.port));
    desk.write(".kube/config", std::fs::read(&cluster.kubeconfig).unwrap());
    let mut proxied = cluster.kubeconfig_for("https://api.sandbox.invalid:6443");
    proxied["clusters"][0]["cluster"]["proxy-url"] = crate::ssh::proxy_to(cluster.port()).into();
    desk.write("proxied.kubeconfig", proxied.to_string());
    desk.write("must-gather/co.yaml", include_str!("stored/operators-4.0.yaml"));
    output_of(
        desk.command("sh")
            .args(["-c", "tar czf must-gather.tar.gz must-gather && cp -r night tonight && cp -r night yesterday"]),
    );
    (desk, sshd)
}

fn untimed(text: &str) -> String {
    regex::Regex::new(r"[0-9.]+s\b").unwrap().replace_all(text, "T").into_owned()
}

/// Returns what the command printed.
fn run_line(desk: &Desk, line: &str) -> String {
    let (command, comment) = line.split_once(" # ").unwrap_or((line, ""));
    if let Some((_, recipe)) = command.rsplit_once("just ") {
        // Each recipe is itself a step of `.ci/run`, or runs for minutes.
        return output_of(
            Command::new("just").current_dir(repository()).arg("--dry-run").args(recipe.split_whitespace()),
        );
    }
    if command.contains("--kind") {
        // `just test-kind` runs it, with an image that can be had.
        return desk.run(&command.replace("operator-e2e run", "plan")).exits(0).text;
    }
    // The lab here is a sandbox, and real waits would take an hour.
    let pace = if command.contains(" run ") && command.contains("--ssh") { " --time-scale 0.05" } else { "" };
    let mut started = desk.spawn(desk.command("bash").args(["-o", "pipefail", "-c", &format!("{command}{pace}")]));
    if command.contains("operator-e2e sandbox") {
        started.await_text("Ctrl-C");
        started.signal(rustix::process::Signal::INT);
    }
    started.finish().exits(comment.strip_prefix("exits ").map_or(0, |code| code.parse().unwrap())).text
}

#[rstest]
#[ignore = "run by `just test-docs`"]
fn every_case_and_command_works(#[values(0, 1)] half: usize) {
    let mut pages = pages();
    pages.sort();
    for page in pages.iter().skip(half).step_by(2) {
        let cluster = TestCluster::sandbox();
        let ((desk, _sshd), mut printed) = (furnished_desk(&cluster), String::new());
        for block in std::fs::read_to_string(page).unwrap().split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", lines) => lines.lines().for_each(|line| printed = run_line(&desk, line)),
                ("yaml", text) => {
                    let name = text.strip_prefix("# ").map_or("shown.yaml", |rest| rest.lines().next().unwrap());
                    let path = desk.write(name, text);
                    if text.contains("\nsteps:") {
                        assert!(!desk.run(&format!("run {name}")).exits(0).text.contains("SKIP"));
                    } else if text.contains("\n- bug:") {
                        KnownIssue::parse_file(name, text).unwrap();
                    } else {
                        operator_e2e::internal::LabFile::read(&path).unwrap();
                    }
                }
                ("rust", code) => {
                    assert!(
                        ["tests/operands.rs", "src/main.rs"]
                            .iter()
                            .any(|file| code == read(&format!("docs/example/{file}")))
                    );
                }
                ("text", output) if output.starts_with("FAIL") => {
                    output.lines().for_each(|line| {
                        assert!(untimed(&printed).contains(&untimed(line)), "no {line:?} in:\n{printed}")
                    });
                }
                (language, _) => assert_eq!(language, "text"),
            }
        }
    }
}

#[test]
fn the_examples_of_help_are_valid() {
    use clap::{CommandFactory, Parser};
    let root = operator_e2e::internal::Cli::command();
    let commands = [&root]
        .into_iter()
        .chain(root.get_subcommands().flat_map(|command| [command].into_iter().chain(command.get_subcommands())));
    for command in commands.filter(|command| command.get_name() != "polarion") {
        let help = command.get_after_help().unwrap().to_string();
        let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ")?.split("  ").next()).collect();
        assert!(
            !examples.is_empty()
                && examples
                    .iter()
                    .all(|example| operator_e2e::internal::Cli::try_parse_from(example.split(' ')).is_ok()),
            "{help}"
        );
    }
}

#[test]
fn the_tables_match_the_code() {
    let contract = read("docs/contract.md");
    let catalogue = read("docs/catalogue.md");
    let architecture = read("docs/architecture.md");
    for rule in &RULES {
        let [major, minor, _] = rule.since.0;
        assert!(
            contract.contains(&format!("| `{}` | {} | {major}.{minor} | {} |", rule.id, rule.severity, rule.doc)),
            "{}",
            rule.id
        );
    }
    let bugs = <Bug as clap::ValueEnum>::value_variants().iter().map(|bug| bug.name());
    for name in operator_e2e::internal::Suite::BuiltIn
        .cases()
        .unwrap()
        .iter()
        .map(|case| case.meta.family().to_owned())
        .chain(bugs)
    {
        assert!(catalogue.contains(&format!("`{name}`")), "{name}");
    }
    let manifest = read("Cargo.toml");
    let dependencies = manifest
        .split_once("[dependencies]")
        .unwrap()
        .1
        .split("[[")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(" = "));
    dependencies.for_each(|(name, _)| assert!(architecture.contains(name), "{name}"));
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        for link in
            std::fs::read_to_string(&page).unwrap().split("](").skip(1).map(|rest| rest.split(')').next().unwrap())
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .to_lowercase()
                    .contains(&format!("# {}\n", heading.replace('-', " ")))
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
