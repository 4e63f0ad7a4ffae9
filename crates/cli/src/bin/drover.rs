//! The `drover` program.

fn main() -> std::process::ExitCode {
    drover::main()
}
