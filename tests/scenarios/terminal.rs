//! The one line that srun and salloc end with.

use gpuacct_lab::Lab;
use gpuacct_marks::scenario;

/// Runs the command on a terminal, and gives the lines from gpuacct.
fn lines(lab: &Lab, command: &str) -> Vec<String> {
    let output = lab.alice(&format!("SHELL=/bin/bash script -qec \"{command}\" /dev/null"));
    output
        .lines()
        .filter(|line| line.contains("gpuacct:"))
        .map(|line| line.trim().to_owned())
        .collect()
}

#[scenario(each_release)]
fn srun_ends_with_the_figures_so_far_even_while_slurmdbd_is_down() {
    let lab = Lab::of(2).start();
    lab.root("lab-head stop slurmdbd");
    for (nth, options) in (1..).zip(["", "--pty", "--export=NONE"]) {
        let said =
            lines(&lab, &format!("srun {options} --gres=gpu:2 /usr/local/bin/gpuload --secs 3"));
        assert!(said.len() == 1 && said[0].contains("gpuacct: 1 of 2 GPUs used, "), "{said:?}");
        assert!(
            said[0].ends_with(&format!("peak 100 MiB. For more, run `gpuacct show {nth}`.")),
            "{said:?}"
        );
    }
    let said = lines(&lab, "srun -N2 --gres=gpu:1 sleep 2");
    assert!(said.len() == 1 && said[0].contains("no use of the 1 GPU on n1"), "{said:?}");
}

#[scenario(each_release)]
fn salloc_ends_with_one_line_however_many_steps_it_had() {
    let lab = Lab::of(1).start();
    let said = lines(&lab, "salloc --gres=gpu:1 sh -c 'srun gpuload; srun gpuload'");
    assert!(said.len() == 1 && said[0].ends_with("run `gpuacct show 1`."), "{said:?}");
}

#[scenario(each_release)]
fn there_is_no_line_in_a_pipe_without_gpus_or_against_the_users_wish() {
    let lab = Lab::of(1).start();
    assert_eq!(
        lab.alice("srun -Q --gres=gpu:1 gpuload 2>&1; salloc -Q --gres=gpu:1 true 2>&1"),
        ""
    );
    for command in [
        "srun true",
        "srun --gres=gpu:1 --comment=gpuacct:report=off gpuload",
        "sbatch --gres=gpu:1 --wrap true",
    ] {
        assert_eq!(lines(&lab, command), [""; 0], "{command}");
    }
}
