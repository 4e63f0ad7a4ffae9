//! The program that runs on each host.

fn main() -> std::process::ExitCode {
    drover_agent::main()
}
