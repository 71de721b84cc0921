fn main() -> std::process::ExitCode {
    gpuacct_node::program::main()
}
