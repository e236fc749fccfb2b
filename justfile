set positional-arguments

# List the recipes
default:
    @just --list

# Run the built-in suites; the arguments are those of `operator-e2e run`
e2e *args:
    @cargo build --release --locked --quiet
    @exec "${CARGO_TARGET_DIR:-target}/release/operator-e2e" run "$@"
