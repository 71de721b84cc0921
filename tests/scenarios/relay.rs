//! Records reach slurmdbd through a relay, from nodes to which its port is closed.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

use crate::{LOAD_BY_NODE, refusal};

const CONFIG: &str = "relay.hosts = ['n1']\ndeadlines.retry_secs = 2\n";

fn await_watcher(lab: &Lab, node: &str) {
    until("the watcher to end", || lab.processes(node).is_empty());
}

fn doctor(lab: &Lab, node: &str) -> String {
    let printed = lab.try_run(node, "root", "gpuacct doctor").stdout;
    // The columns' widths depend on the other lines.
    String::from_utf8(printed).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[scenario(each_release)]
fn a_node_that_cannot_reach_slurmdbd_delivers_through_the_relay_and_doctor_says_so() {
    let lab = Lab::of(3).with_firewall().config("deadlines.retry_secs = 2").start();
    assert!(refusal(&lab, "n2", "root", "exec 3<>/dev/tcp/dbd/6819").contains("Permission denied"));
    let stranded = lab.submit("-w n2 --gres=gpu:1", "gpuload --secs 1");
    stranded.await_end().report();
    await_watcher(&lab, "n2");
    assert_eq!(lab.spool("n2").len(), 1);
    let said = doctor(&lab, "n2");
    assert!(
        said.contains("error slurmdbd") && said.contains("run `gpuacct relay` on a host"),
        "{said}"
    );
    assert!(refusal(&lab, "n1", "root", "gpuacct relay").contains(r#"add "n1" to `hosts`"#));

    lab.set_config(CONFIG);
    assert!(refusal(&lab, "n1", "alice", "gpuacct relay").contains("only root"));
    lab.start_relay("n1");
    assert!(refusal(&lab, "n1", "root", "gpuacct relay").contains("already"));
    assert!(!lab.on("n1", "ss -Hlntup").contains("gpuacct"));
    assert_eq!(lab.on("n2", "gpuacct flush"), "job 1: delivered\n1 delivered, 0 waiting");
    stranded.completed().assert_exact([1, 1, 100, 100]);
    let said = doctor(&lab, "n2");
    assert!(
        said.contains("n1 answers, and reaches slurmdbd") && !said.contains("error slurmdbd"),
        "{said}"
    );

    lab.submit("-w n2,n3 --gres=gpu:1", LOAD_BY_NODE).completed().assert_exact([5, 3, 300, 500]);
    // The job's row comes back with the receipt, if slurmdbd is quick enough.
    until("a report that says how its job ended", || {
        lab.submit("-w n3 --gres=gpu:1", "exit 3")
            .report()
            .contains("Failed: the job ended with an error")
    });
    until("the nodes to keep nothing", || {
        ["n2", "n3"].iter().all(|node| lab.spool(node).is_empty())
    });
    assert_eq!(lab.on("n2", "ls /var/lib/gpuacct/stored 2>/dev/null || true"), "");
    lab.assert_unharmed();
}

#[test]
fn a_node_keeps_its_record_until_a_relay_has_it_on_its_disk() {
    let lab = Lab::of(3).with_firewall().config(CONFIG).start();
    let job = lab.submit("-w n2 --gres=gpu:1", "gpuload --secs 2");
    job.await_end();
    await_watcher(&lab, "n2");
    let flush = || String::from_utf8(lab.try_run("n2", "root", "gpuacct flush").stdout).unwrap();
    assert!(
        flush().contains("the relay on n1 doesn't answer")
            && doctor(&lab, "n2").contains("mend the relay")
    );

    // A frozen relay's socket takes the message, which is no receipt.
    lab.start_relay("n1");
    lab.on("n1", "kill -STOP $(cat /run/relay.pid)");
    assert!(flush().contains("no reply in"));
    lab.kill_relay("n1");

    lab.start_relay("n1");
    lab.set_config(&format!("{CONFIG}spool.max_mib = 1"));
    lab.on("n1", "mkdir -p /var/lib/gpuacct/spool; truncate -s 1M /var/lib/gpuacct/spool/filler");
    assert!(flush().contains("the relay on n1 says: the spool has reached spool.max_mib"));
    assert_eq!(lab.spool("n2").len(), 1);
    lab.on("n1", "rm /var/lib/gpuacct/spool/filler");

    // The node is gone for good before slurmdbd is back, and the relay's host restarts meanwhile.
    lab.root("lab-head stop slurmdbd");
    assert!(flush().contains("1 delivered, 0 waiting"));
    lab.root("lab-node power_off n2; lab-node power_off n1; lab-node power_on n1; lab-head start slurmdbd");
    lab.await_slurmd("n1");
    lab.start_relay("n1");
    job.completed().assert_exact([2, 2, 100, 100]);
    until("the relay's spool to empty", || lab.spool("n1").is_empty());
}

#[test]
fn a_node_tries_the_second_relay_and_then_slurmdbd_itself() {
    let lab = Lab::of(3).config("relay.hosts = ['n1', 'n2']").start();
    let stored = |node| lab.on(node, "ls /var/lib/gpuacct/stored 2>/dev/null || true");
    lab.submit("-w n3 --gres=gpu:1", "gpuload").completed();
    until("n3 to have stored it itself", || stored("n3").ends_with("-1.json"));
    lab.start_relay("n2");
    lab.submit("-w n3 --gres=gpu:1", "gpuload").completed();
    until("n2 to have stored the next", || stored("n2").ends_with("-from-n3-2.json"));
    lab.assert_unharmed();
}
