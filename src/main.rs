fn main() -> std::process::ExitCode {
    operator_e2e::internal::main()
}
