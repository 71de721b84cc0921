//! Staff's mail, the site's program with the shipped webhook example, and Slurm's own mail.

use gpuacct_lab::{Lab, eventually, layout, until};
use serde_json::{Value, json};

use crate::draining::{DRAIN, FALL};
use crate::hangs::{HANG, submit_hanging};
use crate::{TITLE, refusal};

const STAFF: &str =
    "[mail]\nsendmail = '/usr/sbin/sendmail'\n[notify]\nstaff = ['hpc+gpu@example.org']\n";
const WEBHOOK: &str = "/usr/share/gpuacct/slurm-conf-examples/notify-webhook";
const SERVER: &str = "import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length'])).decode()
        print(self.path, self.headers['Content-Type'], body, flush=True)
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(('127.0.0.1', 8099), Hook).serve_forever()";

/// Starts a server for the webhook example, behind a program that also keeps each event.
fn start_webhook(lab: &Lab) {
    std::fs::write(lab.path("/srv/hook.py"), SERVER).unwrap();
    lab.root(&format!(
        "setsid -f python3 /srv/hook.py </dev/null >/srv/posts 2>/dev/null
        mkdir -p /etc/gpuacct; echo http://127.0.0.1:8099/secret >/etc/gpuacct/webhook-url
        printf '#!/bin/sh\\ntee -a /srv/events | {WEBHOOK}' >/srv/notify; chmod +x /srv/notify"
    ));
    until("the server to listen", || lab.root("ss -Hltn").contains(":8099 "));
}

fn lines(lab: &Lab, path: &str, count: usize) -> Vec<String> {
    eventually(&format!("{count} lines in {path}"), || {
        let lines: Vec<_> = lab.read(path)?.lines().map(str::to_owned).collect();
        (lines.len() >= count).then_some(lines)
    })
}

#[test]
fn staff_hear_once_of_a_failed_gpu_by_mail_and_webhook_even_if_the_first_mail_fails() {
    let lab = Lab::of(1).config(&format!("{DRAIN}{STAFF}program = '/srv/notify'\n")).start();
    start_webhook(&lab);
    let jobs = ["pause", &format!("gpuload; pause; {FALL}; sampled")].map(|script| {
        let job = lab.submit("--gres=shard:1", script);
        job.await_pause();
        job
    });
    jobs.iter().rev().for_each(|job| _ = job.resume().outcome());
    lab.await_log("can't mail staff about a failed GPU");
    lab.start_mail_server();
    for _ in 0..2 {
        refusal(&lab, "n1", "root", "gpuacct check");
        until("the node to have told", || lab.processes("n1").is_empty());
    }
    lab.on("n1", "gpuacct flush");

    let [mail] = lab.mails().try_into().unwrap();
    for words in [
        "To: hpc+gpu@example.org",
        "Subject: n1 of lab, GPU 0: Xid 79",
        "gpuacct has drained n1",
        "1650000000000",
        "0000:c0:00.0",
    ] {
        assert!(mail.contains(words), "{mail}");
    }
    let [event] = lines(&lab, "/srv/events", 1).try_into().unwrap();
    let event: Value = event.parse().unwrap();
    let told = ["event", "cluster", "node", "gpu", "serial", "drain"].map(|key| event[key].clone());
    assert_eq!(json!(told), json!(["gpu_failed", "lab", "n1", 0, "1650000000000", "drained"]));
    let [post] = lines(&lab, "/srv/posts", 1).try_into().unwrap();
    assert!(
        post.starts_with(r#"/secret application/json {"text":"GPU 0 of n1 on lab has failed: "#),
        "{post}"
    );
}

#[test]
fn neither_a_full_disk_nor_a_slow_mailer_makes_a_node_tell_staff_at_every_check() {
    let config = STAFF.replace("/usr/sbin/sendmail", "/srv/mailer") + "program = '/srv/notify'\n";
    let lab = Lab::of(1).config(&config).start();
    lab.root(
        "printf '#!/bin/sh\\ngrep ^Subject >>/srv/mails; exec sleep 60' >/srv/mailer
        printf '#!/bin/sh\\ncat >>/srv/events' >/srv/notify; chmod +x /srv/mailer /srv/notify",
    );
    lab.on(
        "n1",
        "mkdir -p /var/lib/gpuacct; mount -t tmpfs -o size=4k none /var/lib/gpuacct
        head -c 4096 /dev/zero >/var/lib/gpuacct/filler; gpusim lose 0",
    );
    for _ in 0..2 {
        refusal(&lab, "n1", "root", "gpuacct check");
        lines(&lab, "/srv/events", 1);
        until("the node to have told", || lab.processes("n1").is_empty());
    }
    assert_eq!(["/srv/mails", "/srv/events"].map(|path| lines(&lab, path, 1).len()), [1, 1]);
    lab.on("n1", "rm /var/lib/gpuacct/filler");
    refusal(&lab, "n1", "root", "gpuacct check");
    assert_eq!(lab.on("n1", "jq .failed[0].is_passed_on /var/lib/gpuacct/gpus.json"), "true");
}

#[test]
fn a_relay_runs_the_program_for_a_node_without_it_and_kills_one_that_hangs() {
    let config = "[relay]\nhosts = ['n1']\n[notify]\nprogram = '/tmp/notify'\nprogram_secs = 1\n";
    let lab = Lab::of(2).config(config).start();
    lab.on(
        "n1",
        "printf '#!/bin/sh\\ncat >>/srv/events; sleep 901' >/tmp/notify; chmod +x /tmp/notify",
    );
    lab.start_relay("n1");
    lab.submit("-w n2 --gres=gpu:1", &format!("gpuload; {FALL}")).completed();
    lab.await_log("notify did not finish in 1.0 s");
    until("its child to be gone too", || !lab.on("n1", "ps -eo args").contains("sleep 901"));
    refusal(&lab, "n2", "root", "gpuacct check");
    lab.assert_unharmed_on(&["n2"]);
    assert_eq!(lines(&lab, "/srv/events", 1).len(), 1);
}

#[test]
fn with_cgroups_a_hang_its_warning_and_its_cancellation_reach_the_program_as_figures() {
    let policy = "[idle]\nwarn_secs = 8\ncancel_secs = 24\ncancel_hung = true\n[notify]\nprogram = '/srv/notify'\n";
    let lab = Lab::of(1).with_trainer().config(&format!("{HANG}{policy}")).start();
    start_webhook(&lab);
    let job = submit_hanging(&lab, "-J secret-name --ntasks-per-node=3 --gres=gpu:3", 1);
    job.outcome();
    assert!(job.output().contains("gpuacct: 2 ranks wait in all_reduce"), "{}", job.output());
    let events = lines(&lab, "/srv/events", 3);
    assert!(
        !["secret", "all_reduce", "WARNING"].iter().any(|word| events.concat().contains(word)),
        "{events:?}"
    );
    let mut names: Vec<_> = (events.iter().map(|line| line.parse::<Value>().unwrap()))
        .inspect(|event| {
            assert_eq!(
                json!([event["job"], event["user"], event["gpus"]]),
                json!(["1", "alice", 3])
            )
        })
        .map(|event| event["event"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    assert_eq!(names, ["job_cancelled", "job_hung", "job_warned"]);
    assert!(lines(&lab, "/srv/posts", 3).iter().all(|post| post.contains("Job 1 of alice on lab")));
}

#[test]
fn show_waits_for_a_jobs_end_and_record_and_says_when_it_gives_up() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1", "pause; gpuload --secs 2");
    lab.await_running_rows(1);
    assert!(refusal(&lab, "head", "alice", "gpuacct show --wait=1 1").contains("the wait ran out"));
    let waiting = "gpuacct show --wait 1 --json & until [[ -e paused-1 ]]; do sleep 0.1; done; rm paused-1; wait $!";
    let shown: Value = lab.alice(waiting).parse().unwrap();
    assert_eq!(shown[0]["record"]["gpusecs"], job.completed().record.gpusecs.unwrap());
}

#[test]
fn slurms_mail_about_a_jobs_end_has_the_report_and_slurmctld_does_not_wait_for_it() {
    let example =
        std::fs::read_to_string(layout::workspace().join("slurm-conf-examples/mail.conf"));
    let held_epilog = "#!/bin/sh\nwhile [ -e /srv/hold ]; do /bin/sleep 0.1; done\nexec /usr/libexec/gpuacct/epilog\n";
    let lab = (Lab::of(1).install(gpuacct_lab::Install::Scripts).slurm_conf(&example.unwrap()))
        .file("/etc/slurm/epilog", held_epilog)
        .on_head("sed -i 's#^Epilog=.*#Epilog=/etc/slurm/epilog#' /etc/slurm/scenario.conf; touch /srv/hold")
        .start();
    lab.start_mail_server();
    let options =
        "--gres=gpu:1 --mail-type=BEGIN,END,FAIL --mail-user='a@example.org,-oQ/tmp,b@example.org'";
    lab.submit(&format!("{options} -J '$(touch x) -s'"), "gpuload; exit 1");
    let await_mails =
        |count| eventually("mails", || Some(lab.mails()).filter(|mails| mails.len() >= count));
    until("the mail to wait for the record", || lab.root("ps -eo args").contains("show 1 --wait"));
    until("slurmctld's own child to be gone", || lab.root("pgrep -cf 'job-mai[l]' || true") == "1");
    let parent = lab.root("ps -o comm= -p $(ps -o ppid= -p $(pgrep -f 'job-mai[l]'))");
    assert!(!parent.starts_with("slurm"), "{parent}");
    let [began] = await_mails(1).try_into().unwrap();
    assert!(began.contains("Name=$(touch x) -s Began") && !began.contains(TITLE), "{began}");

    lab.root("rm /srv/hold");
    let failed = await_mails(2).remove(1);
    for words in
        ["To: a@example.org", "Cc: b@example.org\n", "Failed,", TITLE, "The job used its 1 GPU"]
    {
        assert!(failed.contains(words), "{failed}");
    }
    lab.submit(
        "--array=1-2 --gres=gpu:1 --mail-type=END,ARRAY_TASKS --mail-user=a@example.org",
        "gpuload",
    );
    let of_tasks = await_mails(4).split_off(2);
    for id in ["2_1", "2_2"] {
        let has_its_report = |mail: &&String| mail.contains(&format!("({id}) on lab"));
        assert_eq!(of_tasks.iter().filter(has_its_report).count(), 1, "{of_tasks:?}");
    }
}
