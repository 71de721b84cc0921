//! The report's way into the user's file.

use gpuacct_lab::{Install, Lab};
use gpuacct_record::EnergySource;

use crate::{LOAD_BY_NODE, TITLE};

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// The words of the nth row under the heading that starts with `heading`.
fn row<'a>(report: &'a str, heading: &str, nth: usize) -> Vec<&'a str> {
    let mut lines = report.lines().skip_while(|line| !line.starts_with(heading));
    words(lines.nth(2 + nth).unwrap_or_else(|| panic!("no {heading} in {report}")))
}

#[test]
fn it_has_the_contracts_blocks_and_agrees_with_sacct() {
    let lab = Lab::of(2).start();
    let job = lab.submit("-J train -A physics -t 90 -N2 --gres=gpu:1", LOAD_BY_NODE);
    job.completed();
    let report = job.report();
    assert!(
        report.starts_with("Batch Job Summary Report for Job \"train\" (1) on lab\n"),
        "{report}"
    );
    let times =
        "env -u SLURM_TIME_FORMAT sacct -j 1 -Xn -o Submit,Eligible,Start,End,Elapsed,Timelimit";
    assert_eq!(row(&report, "Submit", 0), words(&lab.root(times)));
    let owner = row(&report, "Username", 0);
    assert_eq!(
        [&owner[..4], &owner[6..]].concat(),
        ["alice", "physics", "normal", "2", "(GPUs", "only)"]
    );
    assert_eq!(row(&report, "gpusecs", 0), ["3", "2", "200", "MiB", "300", "MiB"]);
    let second = row(&report, "Node name", 1);
    assert_eq!([&second[..1], &second[2..]].concat(), ["n2", "%", "200", "MiB", "00:00:02"]);
    assert!(second[1].parse::<u32>().unwrap() >= 80, "{report}");
    assert_eq!(lab.root("stat -c %U /home/alice/slurm-1.out"), "alice");
}

#[test]
fn it_follows_the_file_through_a_rename_and_never_creates_it_again() {
    let lab = Lab::of(1).start();
    let renamed = lab.submit("-o first.out", "mv first.out second.out; echo new >first.out");
    lab.submit("-o removed.out", "rm removed.out");
    renamed.report_in("second.out");
    lab.assert_unharmed();
    assert_eq!(lab.alice("ls; cat first.out"), "first.out\nsecond.out\nnew");

    let lab = Lab::of(1).install(Install::Scripts).start();
    lab.submit("-o removed.out", "rm removed.out").completed();
    lab.assert_unharmed();
    assert_eq!(lab.alice("ls"), "");
}

#[test]
fn the_user_can_turn_it_off_or_send_it_elsewhere() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(1).install(install).start();
        let off =
            lab.submit("--gres=gpu:1 --comment='run 7 gpuacct:report=off'", "gpuload; echo ran");
        let own = lab.submit("--comment=gpuacct:report=usage-%j.txt", "echo ran");
        lab.alice("srun -Q --comment=gpuacct:report=srun.txt true");
        off.completed().assert_exact([1, 1, 100, 100]);
        lab.assert_unharmed();
        assert_eq!([off.output(), own.output()], ["ran\n", "ran\n"]);
        assert!(own.report_in("usage-2.txt").starts_with(TITLE));
        assert!(own.report_in("srun.txt").contains("(3) on lab"));
        assert_eq!(lab.alice("stat -c '%U %G' usage-2.txt"), "alice alice");
    }
}

#[test]
fn a_batch_host_that_is_not_the_first_node_appends_it() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(3).install(install).start();
        lab.root("scontrol update NodeName=n2 AvailableFeatures=big ActiveFeatures=big");
        // Each node has its own /tmp.
        let options = "-N3 --gres=gpu:1 --constraint='[big*1]' --batch=big -o /tmp/job.out";
        let job = lab.submit(options, &format!("hostname; {LOAD_BY_NODE}"));
        job.completed().assert_exact([6, 3, 300, 600]);
        lab.assert_unharmed();
        let output = lab.on("n2", "cat /tmp/job.out");
        assert!(output.starts_with(&format!("n2\n\n{TITLE}")), "{output}");
        assert_eq!(row(&output, "gpusecs", 0)[0], "6");
    }
}

/// Lustre needs its own kernel, so `lfs` is a stand-in. The virtual machine has Linux quotas.
#[test]
fn the_quota_block_asks_lfs_as_the_user_and_gives_up_on_a_file_system_that_hangs() {
    let lfs = "#!/bin/bash\n[[ \"$1 $2 $3 $4\" == \"quota -q -u $UID\" && $UID != 0 ]] || exit 1\n\
               case $5 in /srv) echo \"$5 52 0 0 - 1234 50000 60000 -\" ;; /opt) exec sleep 600 ;; *) exit 1 ;; esac\n";
    let config = "[report]\nquota = ['/srv', '/opt', '/tmp', '/gone']";
    let lab = Lab::of(1).file("/usr/bin/lfs", lfs).config(config).start();
    let report = lab.submit("", "true").report();
    let rows = [0, 1, 2, 3].map(|nth| row(&report, "Scratch File System", nth).join(" "));
    assert_eq!(
        rows,
        [
            "/srv 1234 50000",
            "/opt unknown unknown (no answer in time)",
            "/tmp unknown unknown (it keeps no user quotas)",
            "/gone unknown unknown (entity not found)",
        ]
    );
    lab.assert_unharmed();
    assert_eq!(lab.on("n1", "pgrep -c -u alice || true"), "0");
}

/// The node's energy meter is simulated, as Cray's is shown in /sys.
#[test]
fn energy_is_slurms_where_it_has_one_with_cgroups() {
    let meter = "mkdir /run/sys; mount --rbind /sys /run/sys; mount -t tmpfs tmpfs /sys
        for it in /run/sys/*; do mkdir /sys/${it##*/}; mount --rbind $it /sys/${it##*/}; done
        mkdir -p /sys/cray/pm_counters; cd /sys/cray/pm_counters
        echo 1000 J >energy; echo 500 W >power; chmod 666 energy";
    let plugins = "AcctGatherEnergyType=acct_gather_energy/pm_counters\nJobAcctGatherType=jobacct_gather/linux\n\
                   JobAcctGatherFrequency=task=1,energy=1\nPrologFlags=Alloc,Contain";
    let lab = Lab::of(1).on_each_node(meter).slurm_conf(plugins).start();
    let job = lab.submit(
        "--gres=gpu:1",
        "gpuload --secs 2; echo 51000 J 1<>/sys/cray/pm_counters/energy; gpuload --secs 2",
    );
    let energy = job.completed().record.gpuacct.energy.unwrap();
    assert_eq!(lab.root("sacct -j 1 -XnP -o JobID,ConsumedEnergyRaw"), "1|50000");
    assert_eq!((energy.joules, energy.source), (50_000, EnergySource::Slurm));
    assert!(job.report().contains("50.00 kJ (from Slurm)"));

    // On a shared node the meter covers both jobs, so each is billed its own GPU and half of the rest.
    lab.submit("", "pause").await_pause();
    let job = lab.submit(
        "--gres=gpu:1",
        "gpuload --secs 2; echo 91000 J 1<>/sys/cray/pm_counters/energy; gpuload --secs 2",
    );
    let energy = job.completed().record.gpuacct.energy.unwrap();
    assert_eq!(lab.root("sacct -j 3 -XnP -o ConsumedEnergyRaw"), "40000");
    assert!(energy.split && (20_000..22_000).contains(&energy.joules), "{energy:?}");

    lab.set_config("host.off = ['power']");
    let job = lab.submit(
        "--gres=gpu:1",
        "gpuload --secs 2; echo 99000 J 1<>/sys/cray/pm_counters/energy; gpuload --secs 2",
    );
    let energy = job.completed().record.gpuacct.energy.unwrap();
    assert!(energy.source == EnergySource::Gpus && energy.joules < 4000, "{energy:?}");
}
