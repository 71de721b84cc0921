//! The manual's recipes, as they are written.

use gpuacct_lab::{Lab, manual, until};
use gpuacct_marks::scenario;

/// Job 4242 is alice's, and used its GPU. Job 4243 is bob's, and never opened his two.
fn two_jobs() -> Lab {
    let lab = Lab::of(1).slurm_conf("FirstJobId=4242").start();
    let jobs = [
        lab.submit("--gres=gpu:1", "gpuload --secs 4 --mib 512"),
        lab.submit_as("bob", "--gres=gpu:2", "sleep 1"),
    ];
    jobs.iter().for_each(|job| _ = job.completed());
    lab
}

#[scenario(slow)]
fn the_recipes_for_sacct_jq_and_mysql() {
    let lab = two_jobs();
    let shell = manual::blocks("docs/record.md", "Recipes", "sh");
    assert_eq!(
        shell.iter().map(|lines| lab.root(lines)).collect::<Vec<_>>(),
        [r#"[4,536870912,"used"]"#, "4243 bob", "4242\tn1\t0\t4", r#"[4,"used"]"#]
    );
    let sql = manual::blocks("docs/record.md", "Recipes", "sql");
    let ask = |query: &String| {
        lab.root(&format!(
            "mariadb -N slurm_acct_db <<'END'\n{}END",
            query.replace("CLUSTER", "lab")
        ))
    };
    assert_eq!(sql.iter().map(ask).collect::<Vec<_>>(), ["4", "unused\t1\t0\nused\t1\t4"]);
}

#[scenario(slow)]
fn the_commands_for_users_and_staff() {
    let lab = two_jobs();
    for heading in ["One job", "Many jobs", "Pages", "Saved output"] {
        for lines in manual::blocks("docs/commands.md", heading, "sh") {
            lab.alice(&lines);
        }
    }
    assert_eq!(
        lab.alice("ls *.html *.gz | xargs"),
        "board.html gpuacct-4242.tar.gz job.html public.html week.html"
    );

    lab.root("sacctmgr -i add account science");
    lab.alice(&manual::blocks("docs/books.md", "Commands", "sh").concat());
    assert!(lab.alice("cat march.html").contains("Statement for science"));

    std::fs::write(lab.path("/usr/sbin/sendmail"), "#!/bin/sh\ncat >>/tmp/sent\n").unwrap();
    let weekly = manual::blocks("docs/commands.md", "Notes to users", "sh").remove(0);
    lab.root(&format!(
        "chmod +x /usr/sbin/sendmail; cd /tmp\n{}",
        weekly.replace("--min-hours 10", "--min-hours 0")
    ));
    until("bob's note", || {
        lab.read("/tmp/sent").is_some_and(|mail| mail.contains("To: bob@example.org\n"))
    });
}
