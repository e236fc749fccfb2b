set positional-arguments

target := env("CARGO_TARGET_DIR", justfile_directory() / "target")
cache := env("XDG_CACHE_HOME", home_directory() / ".cache") / "operator-e2e"

# List the recipes
default:
    @just --list

# Run the built-in suites; the arguments are those of `operator-e2e run`
[no-cd]
e2e *args:
    @cargo build --release --locked --manifest-path {{ quote(justfile_directory() / "Cargo.toml") }}
    @exec {{ quote(target / "release/operator-e2e") }} run "$@"

# Run the framework's own tests; more run at once than there are cores, so each API server gets one
test *args:
    ci/install-tools.sh test
    GOMAXPROCS=1 cargo test --locked "$@" -- --test-threads="$(($(nproc) * 5))"

# Run the shipped cases on stand-ins, with each bug and release and over SSH, and the other slow tests
test-long: && (_ignored "catalogue::" "ssh::the_founding_cases" "programs::" "redfish::" "::the_shipped_" "::a_hundred_" "soak::short" "--test-threads=4")
    ci/install-tools.sh oc

# Check formatting, lints, scripts and job templates
lint:
    ci/install-tools.sh lint
    cargo fmt --all --check
    cargo clippy --workspace --all-targets --locked -- -D warnings
    RUSTDOCFLAGS="-D warnings" cargo doc --no-deps --locked
    ci/lint-scripts.sh

# Hold the stand-ins, the cases and `audit` against the recordings, CRDs and dumps in E2E_REFERENCE_DIR
test-reference: (_ignored "reference::")

# Run each case and command that the docs show, and the library's example
test-docs: && (_ignored "docs::")
    ci/install-tools.sh oc
    E2E_ARGS={{ quote("--sandbox --artifacts '" + target / "example-artifacts'") }} \
        cargo test --workspace --exclude operator-e2e --locked

# Hold the undo against `oc`: its by-hand commands, and server-side apply
test-oc: && (_ignored "with_oc_")
    ci/install-tools.sh oc

# Run the founding cases and the host suite on real kind; it needs Docker and root
test-kind:
    ci/install-tools.sh test kind
    cargo test --locked --no-run
    ci/kind/build-node-image.sh {{ quote(cache / "kind") }}
    PATH={{ quote(cache / "kind/bin") }}:"$PATH" cargo test --locked --test e2e -- --ignored --test-threads=1 kind::

# Install from git and from a package, and run each result outside the checkout
test-install:
    ci/test-install.sh

# Judge 100,000 simulated histories; play 1,000 sequences of actions with rivals and kills, and 210 rounds of outages
soak: && (_ignored "soak::long" "sequences::long" "--nocapture" "--test-threads=4")
    cargo test --locked --lib -- --ignored --nocapture simulation::long

# Measure against a raw watch, `oc`, a poller and OpenSSH; arguments pick rows by name
bench *rows:
    ci/install-tools.sh test oc
    cargo bench --locked --bench peers -- "$@"

_ignored *args:
    ci/install-tools.sh test
    cargo test --locked --no-run
    cargo test --locked --test e2e -- --ignored "$@"
