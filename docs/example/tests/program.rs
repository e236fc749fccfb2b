//! The suite in `src/main.rs`, through its command line.

use std::process::Command;

fn output_of(arguments: &[&str]) -> String {
    let mut program = Command::new(env!("CARGO_BIN_EXE_example-suite"));
    let output = program.args(arguments).current_dir(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_is_listed_planned_sharded_run_and_replayed() {
    assert_eq!(output_of(&["list"]).lines().count(), 2);
    assert!(output_of(&["plan"]).contains("metal3-rolls-out: A deleted operand"));
    assert!(output_of(&["run", "--shard", "1/2", "--sandbox", "--artifacts", "live"]).contains("1 passed, 0 failed"));
    assert!(
        output_of(&["run", "--shard", "1/2", "--replay", "live", "--artifacts", "again"])
            .contains("1 passed, 0 failed")
    );
}
