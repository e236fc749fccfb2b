//! The `operator-e2e` program.

use operator_e2e::internal::{Suite, run_with};

fn main() -> std::process::ExitCode {
    run_with(&Suite::BuiltIn)
}
