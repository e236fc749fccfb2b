//! The built-in suites are embedded by a macro, which cannot tell cargo to watch their folders.

fn main() {
    println!("cargo::rerun-if-changed=suites");
}
