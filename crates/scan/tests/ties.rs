//! Which lines of a script could depend on the job's sizes.

use gpuacct_record::Tie;
use gpuacct_scan::script::{Surroundings, ties};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The job has 2 nodes with 4 GPUs each.
fn surroundings() -> Surroundings<'static> {
    Surroundings {
        counts: vec![2, 4, 8],
        home: Some("/home/alice".into()),
        is_program: &|path| {
            ["././solver", "/home/alice/bin/solver", "./build/./app"].contains(&path)
        },
    }
}

fn words(ties: Vec<Tie>) -> String {
    let each =
        ties.iter().map(|tie| format!("{} {:?} {:?}", tie.line.unwrap_or(0), tie.by, tie.size));
    each.collect::<Vec<_>>().join(", ")
}

fn found(script: &str) -> String {
    words(ties::of_script(script, &surroundings()))
}

#[test]
fn one_program_with_no_count_or_device_is_plain() {
    for script in [
        "python train.py",
        "python3 -u train.py --epochs 4 --lr 3e-4 --batch-size 8 --seed=2 --device cuda > log.txt 2>&1",
        "srun python -m my.package --config conf/a.yaml # on 4 GPUs, with bash",
        "srun --unbuffered -K --mpi=pmix ./solver in.dat",
        "~/bin/solver --steps 1000 \\\n  --per_device_train_batch_size 4\r\n",
        "cd build && ./app",
        "APP=$HOME/bin/solver\ntime \"${APP}\" input-$SLURM_ARRAY_TASK_ID.dat | tee out.$SLURM_JOB_ID",
        "module load cuda/12.6\nsource ~/.bashrc\neval \"$(conda shell.bash hook)\"\nconda activate ml\npython a.py",
        "source \"$(conda info --base)/etc/profile.d/conda.sh\"\n. venv/bin/activate\n$HOME/venv/bin/python a.py",
        "echo \"On $SLURM_JOB_NODELIST with $CUDA_VISIBLE_DEVICES at $(date)\"\nnvidia-smi -l 5 &\npython a.py",
        "export CUDA_LAUNCH_BLOCKING=1 NCCL_DEBUG=INFO\nmkdir -p out/$(date +%F)\nuv run python a.py",
        "apptainer exec --nv -B /data image.sif python a.py --task_id $SLURM_ARRAY_TASK_ID",
        "RATES=(0.1 0.01)\nif [ ! -e done ]; then\n  python a.py --lr ${RATES[$SLURM_ARRAY_TASK_ID]}\nfi",
        "for seed in 1 2 4; do timeout 2h python a.py --seed $seed; done",
        "unused() {\n  if x; then { bash a.sh; }; fi\n}\n(python a.py)",
        "gmx mdrun -deffnm md -maxh 23.5",
    ] {
        assert_eq!(found(script), "", "{script}");
    }
}

#[test]
fn a_line_that_could_depend_on_a_size_is_named() {
    for (script, expected) in [
        ("#!/bin/bash\n#SBATCH -G4\nCUDA_VISIBLE_DEVICES=3 python a.py", "3 Devices Layout"),
        ("python a.py \\\n --lr 1\npython a.py --device cuda:1", "3 Devices Layout"),
        ("python a.py --gpu 0", "1 Devices Layout"),
        ("python a.py --gpu $SLURM_ARRAY_TASK_ID", "1 Devices Layout"),
        ("gmx mdrun -gpu_id 0123", "1 Devices Layout"),
        ("srun python a.py --num_nodes 2", "1 Count Layout"),
        ("python a.py trainer.devices=[0,1]", "1 Count Layout"),
        ("vllm serve model --tensor-parallel-size=1", "1 Count Layout"),
        ("NGPUS=3\npython a.py", "1 Count Layout"),
        ("python a.py --splits 8", "1 Count Layout"),
        ("OPTIONS='--gpus 3'\npython a.py $OPTIONS", "2 Count Layout"),
        ("./solver 3", "1 Count Layout, 1 Count Cores"),
        ("for g in 0 1; do ./solver $g; done", "1 Count Layout, 1 Count Cores"),
        ("namd3 +p16 run.conf", "1 Count Layout, 1 Count Cores"),
        ("export OMP_NUM_THREADS=6\npython a.py --num_workers 6", "1 Count Cores"),
        ("java -Xmx30g -jar a.jar", "1 Count Memory"),
        ("srun --gres=gpu:4 --mem 3G ./solver", "1 Count Layout, 1 Count Memory"),
        ("srun -n \"$SLURM_NTASKS\" ./solver", "1 Query Layout"),
        ("export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}", "1 Query Cores"),
        ("echo $SLURM_JOB_NODELIST > hosts", "1 Query Layout"),
        ("python a.py --stop-at $SLURM_JOB_END_TIME", "1 Query Time"),
        ("N=$(nvidia-smi -L | wc -l)", "1 Query Any"),
        ("python a.py &\npython b.py &\nwait", "1 Background Layout, 1 Background Cores"),
        ("(python a.py) &", "1 Background Layout, 1 Background Cores"),
        ("{\npython a.py\n} &", "3 Background Layout, 3 Background Cores"),
    ] {
        assert_eq!(found(script), expected, "{script}");
    }
}

#[test]
fn what_was_not_read_could_depend_on_any_size() {
    for script in [
        "bash run.sh",
        "srun -p gpu scripts/run.sh",
        "./wrapper",
        "cd $SCRATCH; ./solver",
        "source settings.env",
        "torchrun a.py",
        "python -m torch.distributed.run a.py",
        "uv run accelerate launch a.py",
        "mpirun ./solver",
        "apptainer run image.sif",
        "apptainer exec --nv image.sif bash -c 'python a.py'",
        "ls | xargs python a.py",
    ] {
        assert_eq!(found(script), "1 HandOver Any", "{script}");
    }
    for script in [
        "$COMMAND",
        "python a.py \"$@\"",
        "X=$(./ask)",
        "run() { python a.py; }; run",
        "run() ( python a.py )",
        "case $X in a) python a.py;; esac",
        "python - <<END\nEND",
        "python 'a.py",
        "#!/usr/bin/env python3\nimport os",
    ] {
        assert_eq!(found(script), "1 Unclear Any", "{script}");
    }
}

#[test]
fn sruns_own_options_are_the_request_and_tie_nothing() {
    let found = |command| words(ties::of_command(command, &surroundings()));
    assert_eq!(found("/usr/bin/srun -N 2 --gres gpu:4 --mem=4G python a.py"), "");
    assert_eq!(found("srun -G4 python a.py --gpus 4"), "0 Count Layout");
    assert_eq!(found("srun -G4 --pty bash"), "0 HandOver Any");
    assert_eq!(found("salloc -G4"), "0 Unclear Any");
}

#[test]
fn only_a_compiled_file_or_one_in_another_language_is_a_program() {
    let starts = ["\x7fELF\x02", "#!/usr/bin/env python3\n", "#!/bin/sh\n# python", "python a.py"];
    assert_eq!(starts.map(ties::starts_a_program), [true, true, false, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_hides_a_later_line_that_picks_a_device(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "srun ", "python ", "-n", "4", " ", "\n", ";", "&", "|", "$(", ")", "f()", "{ ", "} ", "\"a\"", "é", "X=$X$X ", "$X", "--", "=", "<", "cd ", "for ",
        ]), 0..20),
    ) {
        let script = format!("{};\nCUDA_VISIBLE_DEVICES=1 python a.py", pieces.concat());
        let found = found(&script);
        prop_assert!(found.contains("Layout") || found.contains("Any"), "{found}");
    }
}
