//! The error that a job ended with. The logs are made up in the shapes of real ones.

use super::*;

const OOM: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
const HINTS: &str = "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.";
const NCCL: &str =
    "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:300, NCCL version 2.21.5";
const WATCHDOG: &str = "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n";
const ABORTED: &str = "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.\n";
const SRUN: &str = "srun: error: n1: task 0: Exited with exit code 1\n";

/// The exception is on its fourth line.
fn raised(exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"train.py\", line 40, in <module>\n    main()\n{exception}\n"
    )
}

fn caught(exception: &str) -> String {
    raised(exception).replace("<module>", "try_import")
}

fn marked(mark: &str, text: &str) -> String {
    text.lines().map(|line| format!("{mark}{line}\n")).collect()
}

/// The exit code is on its tenth line.
fn torchrun(rank: u32, code: i32) -> String {
    raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
        + &format!(
            "=====\ntrain.py FAILED\nRoot Cause (first observed failure):\n[0]:\n  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: 700)\n=====\n"
        )
}

fn in_words(output: Output) -> String {
    output.cause.map(|cause| format!("{} {}", cause.kind, cause.line.unwrap())).unwrap_or_default()
}

#[track_caller]
fn assert_causes(cases: &[(String, &str)]) {
    let wrong =
        cases.iter().map(|(text, expected)| (text, in_words(read(Role::Output, text)), expected));
    let wrong: String = wrong
        .filter(|(_, found, expected)| found != *expected)
        .map(|(text, found, expected)| format!("{text}gave {found:?}, not {expected:?}\n\n"))
        .collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn hips_and_rccls_errors_are_classed() {
    let hints = "HIP kernel errors might be asynchronously reported at some other API call.\nFor debugging consider passing AMD_SERIALIZE_KERNEL=3\nCompile with `TORCH_USE_HIP_DSA` to enable device-side assertions.";
    let hip = |error: &str| raised(&format!("RuntimeError: HIP error: {error}\n{hints}"));
    let aborted =
        |words: &str| format!("{words}\nsrun: error: n1: task 0: Aborted (core dumped)\n");
    let queue = |status: &str| {
        aborted(&format!(
            ":0:rocdevice.cpp   :3020: 82792 us:  Callback: Queue 0x154f aborting with error : HSA_STATUS_ERROR_{status}: text. code: 0x29"
        ))
    };
    let exception = |reason| {
        aborted(&format!("HW Exception by GPU node-2 (Agent handle: 0x5b52) reason :{reason}"))
    };
    let fault = "Memory access fault by GPU node-4 (Agent handle: 0x152e) on address (nil). Reason: Unknown.";
    assert_causes(&[
        (
            raised("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."),
            "cuda_out_of_memory 4",
        ),
        (hip("out of memory"), "cuda_out_of_memory 4"),
        (hip("invalid device function"), "no_kernel_image 4"),
        (hip("invalid device ordinal"), "no_such_gpu 4"),
        (hip("an illegal memory access was encountered"), "illegal_memory_access 4"),
        (hip("invalid argument"), "other_error 4"),
        (raised("RuntimeError: No HIP GPUs are available"), "no_cuda_device 4"),
        (aborted(&format!("{fault}\nGPU core dump failed")), "illegal_memory_access 1"),
        (queue("MEMORY_APERTURE_VIOLATION"), "illegal_memory_access 1"),
        (queue("EXCEPTION"), "gpu_exception 1"),
        (queue("OUT_OF_RESOURCES"), "gpu_out_of_resources 1"),
        (exception("GPU Hang"), "gpu_hang 1"),
        (exception("ECC"), "gpu_memory_error 1"),
        (
            raised(&format!(
                "{NCCL}\nncclUnhandledCudaError: failed.\nLast error:\nHIP failure 'out of memory'"
            )),
            "cuda_out_of_memory 7",
        ),
        (raised("RuntimeError: RCCL error: unhandled system error"), "nccl_error 4"),
        (format!("{fault}\n") + &ten(megatron), ""),
    ]);
}

#[test]
fn the_last_exception_is_classed_by_its_own_words() {
    let cuda = |error: &str| raised(&format!("RuntimeError: CUDA error: {error}\n{HINTS}"));
    assert_causes(&[
        (cuda("invalid device ordinal"), "no_such_gpu 4"),
        (cuda("CUDA-capable device(s) is/are busy or unavailable"), "gpu_busy 4"),
        (cuda("uncorrectable NVLink error detected during the execution"), "nvlink_error 4"),
        (cuda("uncorrectable ECC error encountered"), "gpu_memory_error 4"),
        (cuda("device-side assert triggered"), "device_assert 4"),
        (cuda("misaligned address"), "other_error 4"),
        (
            raised(&format!(
                "{NCCL}\nncclInvalidUsage: bad.\nLast error:\nDuplicate GPU detected : rank 0 and rank 1"
            )),
            "ranks_share_gpu 7",
        ),
        (
            raised(&format!(
                "{NCCL}\nncclUnhandledCudaError: failed.\nLast error:\nCuda failure 'out of memory'"
            )),
            "cuda_out_of_memory 7",
        ),
        (raised(&format!("{NCCL}\nncclSystemError: System call failed.")), "nccl_error 5"),
        (
            raised(
                "ValueError: The model's max seq len (8192) is larger than the tokens in KV cache (2400).",
            ),
            "kv_cache_too_small 4",
        ),
        (raised("OSError: [Errno 122] Disk quota exceeded"), "quota_exceeded 4"),
        (raised("my.package.BadShard: 7"), "other_error 4"),
        (raised("AssertionError"), "other_error 4"),
        (
            raised("KeyError: 'label'").replace("main()", "log(\"CUDA out of memory\")"),
            "other_error 4",
        ),
        (marked(" 3: ", &marked("[rank3]: ", &raised(OOM))), "cuda_out_of_memory 4"),
        (
            marked("\x1b[36m(Worker pid=7)\x1b[0m ERROR 01-05 09:00:00 [core.py:9] ", &raised(OOM)),
            "cuda_out_of_memory 4",
        ),
        (
            format!(
                "1\r2\r 30%|# | 3/10 [00:01<00:08,  4.00it/s]{}",
                raised(OOM).replace('\n', "\r\n")
            ),
            "cuda_out_of_memory 4",
        ),
    ]);
}

#[test]
fn a_chain_ends_with_its_last_exception_which_its_direct_cause_may_explain() {
    let chain = |link: &str| {
        raised("ModuleNotFoundError: No module named 'apex'")
            + "\n"
            + link
            + "\n\n"
            + &raised("RuntimeError: no optimizer")
    };
    assert_causes(&[
        (
            chain("During handling of the above exception, another exception occurred:"),
            "other_error 11",
        ),
        (
            chain("The above exception was the direct cause of the following exception:"),
            "missing_module 4",
        ),
        (
            raised(OOM)
                + "Exception ignored in: <function __del__>\n"
                + &caught("FileNotFoundError: x"),
            "cuda_out_of_memory 4",
        ),
    ]);
}

#[test]
fn other_programs_end_with_their_last_words() {
    let cases = [
        (
            "Out of memory allocating 40 bytes of device memory\nFailing in Thread:1\n",
            "cuda_out_of_memory 1",
        ),
        (
            "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\nAborted (core dumped)\n",
            "host_out_of_memory 1",
        ),
        (
            "./a.out: error while loading shared libraries: libmpi.so: cannot open shared object file\n",
            "missing_library 1",
        ),
        (
            "job: line 3: conda: command not found\npython: can't open file 'a.py': [Errno 2] No such file or directory\n",
            "missing_file 2",
        ),
        ("job: line 9: gmx: command not found\n", "missing_command 1"),
        ("{'loss': nan}\nsrun: error: n1: task 0: Segmentation fault\n", "segmentation_fault 2"),
        ("job: line 9:  4242 Killed                  python a.py\n", "process_killed 1"),
        ("Loss is nan, stopping training\n", "nan_loss 1"),
        (
            "Fatal error:\nToo many LINCS warnings\n---\nMPI_ABORT was invoked on rank 0\n",
            "other_error 1",
        ),
        ("MPI_ABORT was invoked on rank 0\nwith errorcode 1.\n", "mpi_abort 1"),
        ("train.py: error: unrecognized arguments: --lr\n", "other_error 1"),
        (
            "[n1:7] *** An error occurred in MPI_Send\n[n1:7] *** reported by process [9,0]\n[n1:7] *** MPI_ERR_OTHER\n",
            "other_error 1",
        ),
        (
            "|  ---->  I REFUSE TO CONTINUE WITH THIS SICK JOB ... BYE!!! <----  |\n-----\nSTOP 1\nSTOP 1\nSTOP 1\n",
            "other_error 1",
        ),
        (
            "ERROR: LoadError: no plot\nStacktrace:\n [1] a()\n   @ Main a.jl:1\n [2] a()\n   @ Main a.jl:2\n [3] a()\n   @ Main a.jl:3\nin expression starting at a.jl:9\n",
            "other_error 1",
        ),
        (SRUN, ""),
    ];
    assert_causes(&cases.map(|(text, expected)| (text.to_owned(), expected)));
}

#[test]
fn memory_that_cuda_could_not_pin_is_not_the_gpus() {
    let pinning = |error| raised(error).replace("main()", "x.pin_memory().to(device)");
    assert_causes(&[
        (pinning("RuntimeError: CUDA error: out of memory"), "other_error 4"),
        (pinning(OOM), "cuda_out_of_memory 4"),
        ("Fatal CUDA error: out of memory\nin cudaMallocHost(&pool, 9)\n".into(), "other_error 1"),
        (
            "Fatal CUDA error: out of memory\nin cudaMalloc(&pool, 9)\n".into(),
            "cuda_out_of_memory 1",
        ),
    ]);
}

#[test]
fn the_root_cause_comes_before_what_follows_from_it() {
    let rank = |rank: u32, exception| marked(&format!("[rank{rank}]: "), &raised(exception));
    let lost_peer = "RuntimeError: Connection closed by peer [10.0.0.1]:4242";
    let oom_kill = "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.\n";
    assert_causes(&[
        (torchrun(1, -9), "process_killed 10"),
        (torchrun(1, -11), "segmentation_fault 10"),
        (torchrun(1, 1), "other_error 4"),
        (rank(0, lost_peer) + &torchrun(1, -9), "process_killed 14"),
        (rank(0, lost_peer) + &torchrun(1, -9) + oom_kill, "host_out_of_memory 16"),
        (rank(1, OOM) + &rank(0, "KeyError: 3") + &torchrun(1, 1) + SRUN, "cuda_out_of_memory 4"),
        (
            rank(1, "KeyError: 3") + &rank(0, lost_peer) + WATCHDOG + &torchrun(0, -6),
            "other_error 4",
        ),
        (raised(OOM) + WATCHDOG, "cuda_out_of_memory 4"),
        (
            raised(OOM) + "Abort(9) on node 1: Fatal error in PMPI_Wait: Other MPI error\n",
            "cuda_out_of_memory 4",
        ),
        ("srun: error: n2: task 1: Killed\n".to_owned() + ABORTED + SRUN, "process_killed 1"),
        (ABORTED.to_owned() + "srun: error: n2: tasks 1-3: Killed\n" + SRUN, ""),
        (raised(OOM) + SRUN + "srun: error: n2: task 1: Killed\n", "cuda_out_of_memory 4"),
        (
            raised(OOM) + "cp: cannot stat 'out': No such file or directory\n",
            "cuda_out_of_memory 4",
        ),
        (
            raised(OOM)
                + "wandb: Run summary:\nwandb: epoch 3 loss 0.2\nJob finished at Fri Jan 15 09:00:00\n",
            "cuda_out_of_memory 4",
        ),
        (
            raised(OOM) + "=== Job statistics ===\n" + &ten(|n| format!("GPU {n}: 9 W\n")),
            "cuda_out_of_memory 4",
        ),
        (WATCHDOG.to_owned() + &torchrun(0, -6), "nccl_timeout 1"),
    ]);
}

#[test]
fn an_error_that_the_job_outlived_is_never_the_cause() {
    let errors = [
        raised(OOM),
        caught("ModuleNotFoundError: No module named 'apex'"),
        "CUDA error: out of memory\n".to_owned(),
        "loss is nan\n".to_owned(),
        "ls: x: No such file or directory\n".to_owned(),
        "job: line 3:  42 Segmentation fault      ./warm-up\n".to_owned(),
        WATCHDOG.to_owned(),
    ];
    let work = [
        ten(megatron),
        ten(|n| format!("\r {n}0%|# | {n}/10 [00:01<00:08,  4.00it/s]")) + "\n",
        "epoch 2 loss 0.3\n".to_owned(),
        "wrote tile 1\nwrote tile 2\nwrote tile 3\n".to_owned(),
        ten(|n| format!("  tile {n} is ready\n")),
        ten(|n| format!("WARNING: sample {n} has no label\n")),
        "alive\n".repeat(20),
        "reading the mesh\nrefining it\nsolving\nsmoothing\nsolving again\nchecking\nwriting the fields\n".to_owned(),
        "Retrying with a smaller batch\n".to_owned(),
        "By gpuacct. The earlier job ends here.\n".to_owned(),
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2027-01-15T09:00:00 ***\n".to_owned(),
    ];
    for error in &errors {
        let cases = work.iter().flat_map(|work| {
            [(format!("{error}{work}"), ""), (format!("{error}{work}{SRUN}"), "")]
        });
        assert_causes(&cases.collect::<Vec<_>>());
        assert_causes(&[(format!("{error}refining\nsolving\nwriting the fields\n"), "")]);
        let text = format!("{error}{}", raised("KeyError: 'label'"));
        assert_causes(&[(text, &format!("other_error {}", error.lines().count() + 4))]);
    }
    let harmless =
        "n1:7:7 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file\n";
    assert_causes(&[
        (harmless.to_owned(), ""),
        ("job: line 2: module: command not found\nCheck failed: no mesh\n".to_owned(), ""),
        (errors[1].clone() + "The solver failed to converge\n", ""),
        (raised(OOM).repeat(30) + &ten(|n| format!("  tile {n} is ready\n")), ""),
        (format!("UserWarning: {OOM}\n"), ""),
        (errors[1].clone() + &raised(&format!("{NCCL}, unhandled system error")), "nccl_error 8"),
        (errors[1].clone() + "Segmentation fault (core dumped)\n", "segmentation_fault 5"),
        (
            raised(OOM)
                + "error: *** JOB 1 ON n1 CANCELLED AT 2027-01-15T09:00:00 DUE TO TIME LIMIT ***\n"
                + &raised("KeyError: 1"),
            "time_limit 5",
        ),
    ]);
}

/// Reads files that were last written so many seconds before the job's end.
fn read_files(files: &[(Role, &str, i64)]) -> Output {
    let (mut scan, reading) = (Scan::default(), OutputSettings::default());
    for (inode, &(role, text, ago)) in (1..).zip(files) {
        let look =
            Look { inode, modified: START + 3600 - ago, ..look(role, text.len(), true, &reading) };
        scan.look_at(&mut Cursor::new(text), &look).unwrap();
    }
    scan.output(false).unwrap_or_default()
}

#[test]
fn the_other_files_and_the_clock_show_what_was_outlived_and_where_to_look() {
    let (oom, work) = (&raised(OOM), "wrote tile 7\n");
    let cause = |error_ago, output, output_ago| {
        in_words(read_files(&[(Role::Errors, oom, error_ago), (Role::Output, output, output_ago)]))
    };
    assert_eq!(cause(2, work, 1), "cuda_out_of_memory 4");
    assert_eq!(cause(30, "Job finished\n", 0), "cuda_out_of_memory 4");
    assert_eq!(cause(30, work, 0), "");
    assert_eq!(cause(600, "", 900), "");

    let step = Role::Step { script_line: 5, task: Some(3) };
    let cause = read_files(&[(Role::Output, SRUN, 0), (step, oom, 1)]).cause.unwrap();
    let sentence =
        "A GPU ran out of memory, as it says on line 4 of task 3's file from script line 5.";
    assert_eq!(gpuacct_scan::output::cause_sentence(&cause).unwrap(), sentence);
    assert!(read_files(&[(Role::Output, SRUN, 0)]).reason_elsewhere);
    assert!(!read_files(&[(Role::Output, "Aborted (core dumped)\n", 0)]).reason_elsewhere);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_came_before_some_work_changes_nothing(picks in prop::collection::vec((0..400_usize, "\\PC{0,9}"), 0..40)) {
        let all = raised(OOM) + &torchrun(1, -9) + WATCHDOG + SRUN + HINTS + "\nFatal error:\nDuring handling of the above exception";
        let lines: Vec<_> = all.lines().collect();
        let before: String = picks.iter().map(|(nth, noise)| format!("{}{noise}\n", lines[nth % lines.len()])).collect();
        let text = before + &ten(megatron);
        prop_assert_eq!(in_words(read(Role::Output, &text)), "");
        let expected = format!("quota_exceeded {}", picks.len() + 14);
        prop_assert_eq!(in_words(read(Role::Output, &(text + &raised("OSError: Disk quota exceeded")))), expected);
    }
}
