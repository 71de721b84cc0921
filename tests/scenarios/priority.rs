//! Waste has consequences: a mail that is sent once, and a lower QOS.

use gpuacct_lab::Lab;
use gpuacct_lab::story::Story;
use gpuacct_marks::scenario;

use crate::refusal;

#[scenario(slow)]
fn the_timers_digest_sends_each_note_once_and_again_only_if_the_mailer_refused_it() {
    let lab = Lab::of(1).start();
    let unit = lab.read("/usr/lib/systemd/system/gpuacct-digest.service").unwrap();
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let digest = &format!("{command} --min-hours 0");
    assert!(refusal(&lab, "head", "root", digest).contains("`sendmail` under [mail]"));
    lab.set_config("[mail]\nsendmail = '/usr/sbin/sendmail'\ndomain = 'example.org'");
    lab.submit("--gres=gpu:2", "sleep 2").completed();
    assert!(refusal(&lab, "head", "root", digest).contains("the note for alice was not sent"));
    lab.start_mail_server();
    assert_eq!([lab.root(digest), lab.root(digest)], ["alice: sent", ""]);
    lab.submit("--gres=gpu:2", "sleep 2").completed();
    assert_eq!(lab.root(digest), "alice: sent");
    let [first, second] = &lab.mails()[..] else { panic!("{:?}", lab.mails()) };
    assert!(first.contains("X-RcptTo: alice@example.org") && first.contains("Job 1 "), "{first}");
    assert!(
        second.contains("since the last note")
            && second.contains("Job 2 ")
            && !second.contains("Job 1 "),
        "{second}"
    );
    lab.root("echo '{' >/var/lib/gpuacct/digest.json");
    assert!(refusal(&lab, "head", "root", digest).contains("digest.json"));
}

#[scenario(slow, each_release)]
fn steady_wasters_are_moved_to_a_lower_qos_and_back_only_when_staff_say_so() {
    const RULE: &str = "[priority]\nqos = 'low'\nweeks = 2\nmin_wasted_hours = 1\n";
    let lab = Lab::of(1).config(RULE).on_head("useradd -m carol; useradd -m dave").start();
    lab.root("sacctmgr -i add account physics; sacctmgr -i add user alice,bob,carol,dave account=physics");
    assert!(refusal(&lab, "head", "root", "gpuacct priority").contains("Slurm has no QOS low"));
    lab.root("sacctmgr -i add qos low; sacctmgr -i modify user dave set defaultqos=normal");
    let now: i64 = lab.root("date +%s").parse().unwrap();
    // A real job's row is moved into the past, and given a long job's record.
    let past_job = |user: &str, days_ago: i64, change: fn(&mut Story)| {
        let job = lab.submit_as(user, "-A physics --gres=gpu:1", "true");
        job.completed();
        let mut story = Story::with(|story| {
            (story.start, story.gpus) = (now - days_ago * 86_400, vec![vec![Some(5)]])
        });
        change(&mut story);
        let (start, end, record) = (story.start, story.start + story.secs as i64, story.json());
        let times = format!(
            "time_submit={start}, time_eligible={start}, time_start={start}, time_end={end}"
        );
        let update = format!(
            "update lab_job_table set {times}, admin_comment='{record}' where id_job={}",
            job.id
        );
        std::fs::write(lab.path("/srv/update.sql"), update).unwrap();
        lab.root("mariadb slurm_acct_db </srv/update.sql");
    };
    let waits: fn(&mut Story) =
        |story| (story.gpus, story.waiting_secs) = (vec![vec![Some(100)]], Some(9000));
    for days_ago in [10, 3] {
        past_job("alice", days_ago, |_| {});
        past_job("carol", days_ago, waits);
        past_job("dave", days_ago, |_| {});
    }
    past_job("bob", 3, |_| {});
    let commands =
        |words: &str| lab.root(&format!("gpuacct priority {words} | grep -v '^#' || true"));
    let settings = || lab.root("sacctmgr -nP show assoc user=alice format=QOS,DefaultQOS");
    let lower = "sacctmgr -i modify user where name=alice account=physics cluster=lab set qos+=low defaultqos=low";
    assert_eq!((commands("").as_str(), settings().as_str()), (lower, "normal|"));
    assert!(
        lab.root("gpuacct priority 2>&1")
            .contains("dave in physics wastes steadily, but has QOS settings")
    );
    assert!(refusal(&lab, "head", "bob", "gpuacct priority --apply").contains("1 command failed"));
    lab.set_config(&format!("{RULE}count_waiting = true"));
    assert!(commands("").contains("name=carol"));

    for (rule, lowered) in [("", "low,normal|low"), ("strict = true", "low|low")] {
        lab.set_config(&format!("{RULE}{rule}"));
        commands("--apply");
        assert_eq!((commands("").as_str(), settings().as_str()), ("", lowered));
        lab.set_config(&format!("{RULE}exclude_users = ['alice']"));
        lab.root("gpuacct priority | sh");
        assert_eq!(settings(), "normal|");
    }

    lab.set_config(RULE);
    commands("--apply");
    past_job("alice", 2, |story| story.gpus = vec![vec![Some(70)]]);
    assert_eq!(commands(""), "", "62 % is neither steady waste nor mended");
    past_job("alice", 1, |story| story.gpus = vec![vec![Some(99)]]);
    assert!(commands("--apply").ends_with("set defaultqos=-1 qos-=low"));
    assert_eq!(settings(), "normal|");
}
