//! The `loadproof` binary.

fn main() -> std::process::ExitCode {
    loadproof::main(std::env::args_os())
}
