//! The `srec-mpi` program.

fn main() -> std::process::ExitCode {
    srec_mpi::main()
}
