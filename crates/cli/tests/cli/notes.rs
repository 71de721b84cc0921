//! Who gets a note from `digest`, and what it says.

use std::process::{Command, Output};

use gpuacct_lab::story::{Story, week};

use crate::{dump_of, feed, json, refusal, rows, stand_ins};

const SACCTMGR: &str = "printf '%s\\n' 'root|' 'bio|ann,eve,pi' 'physics|dean,x>y'";

/// Each job has one GPU for ten hours.
fn job(id: u32, user: &str, account: &str, busy_pct: u64) -> Story {
    Story::with(|story| {
        (story.id, story.user, story.account) = (id, user.into(), account.into());
        (story.secs, story.gpus) = (36_000, vec![vec![Some(busy_pct)]]);
    })
}

/// ann wastes 9 + 8 of 20 hours, bob 6 of 10, and cy 1 + 9 of 20.
fn three_users() -> String {
    dump_of(&[
        job(1, "ann", "physics", 20),
        job(2, "ann", "bio", 10),
        job(3, "bob", "physics", 40),
        job(4, "cy", "bio", 90),
        job(5, "cy", "physics", 10),
    ])
}

fn digest(words: &str, settings: &str, sacctmgr: &str, dump: &str) -> Output {
    let folder = stand_ins(&[("sacctmgr", sacctmgr)]);
    let config = folder.path().join("gpuacct.toml");
    std::fs::write(&config, settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuacct"));
    command.env_clear().env("PATH", folder.path()).arg("digest").args(words.split_whitespace());
    feed(command.arg("--config").arg(config), dump)
}

fn listed(words: &str, settings: &str, keys: &[&str]) -> Vec<String> {
    let output = digest(&format!("{words} --json"), settings, SACCTMGR, &three_users());
    rows(&serde_json::from_slice(&output.stdout).unwrap(), keys)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[test]
fn only_a_user_who_wastes_a_large_share_gets_a_note() {
    let shares = |words, settings| listed(words, settings, &["user", "wasted_pct"]);
    assert_eq!(shares("", ""), ["ann 85", "bob 60"]);
    assert_eq!(shares("--min-wasted-pct 50", ""), ["ann 85", "cy 50", "bob 60"]);
    assert_eq!(shares("", "digest.min_wasted_pct = 61"), ["ann 85"]);
    assert_eq!(shares("--min-wasted-pct 60", "digest.min_wasted_pct = 61"), ["ann 85", "bob 60"]);
    assert_eq!(shares("", "advice.efficient_pct = 51"), ["ann 85", "cy 50", "bob 60"]);
    assert_eq!(shares("--min-hours 6.1", ""), ["ann 85"]);
    assert!(refusal("digest --min-wasted-pct 101", "").contains("101 is not in 0..=100"));
    let said = text(digest("--min-wasted-pct 86", "", "", &three_users()).stderr);
    assert!(said.contains("nobody wasted 1 GPU-hours and 86 % of their GPU time"), "{said}");
}

#[test]
fn of_a_weeks_users_only_those_whom_top_calls_wasteful_get_a_note() {
    let week = week(300);
    let users = |words, is_kept: fn(&String) -> bool| {
        let kept = rows(&json(words, &week), &["user", "wasting"]).into_iter().filter(is_kept);
        kept.map(|row| row[..6].to_owned()).collect::<Vec<_>>()
    };
    let written_to = users("digest", |_| true);
    assert_eq!(written_to, users("top", |row| row.contains("GPUs")));
    // The first user's GPUs are 92 % busy as a rule, and the second's 8 %.
    assert!(
        !written_to.contains(&"user00".to_owned()) && written_to.contains(&"user01".to_owned())
    );
    assert!(users("digest --min-wasted-pct 0", |_| true).contains(&"user00".to_owned()));
}

#[test]
fn excluded_jobs_count_for_nothing() {
    let hours = |words, settings| listed(words, settings, &["user", "wasted_gpu_hours"]);
    assert_eq!(hours("--exclude-users ann", ""), ["bob 6.0"]);
    assert!(hours("--exclude-users ann", "digest.exclude_users = ['bob']").is_empty());
    // Without its good job, cy's share is 90 %.
    assert_eq!(hours("", "digest.exclude_accounts = ['BIO']"), ["cy 9.0", "ann 8.0", "bob 6.0"]);
    assert_eq!(hours("--exclude-accounts physics", ""), ["ann 9.0"]);
    assert!(hours("--exclude-partitions cpu,gpu", "").is_empty());
    assert!(hours("", "digest.exclude_partitions = ['gpu']").is_empty());

    // This makes the accounts QOS.
    let by_qos = three_users().replacen("Account", "QOS", 1);
    let output = digest("--exclude-qos physics --json", "", "", &by_qos);
    assert_eq!(rows(&serde_json::from_slice(&output.stdout).unwrap(), &["user"]), ["ann"]);
    let output = digest("", "digest.exclude_qos = ['physics']", "", &three_users());
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert!(text(output.stderr).contains("no job in the dump has a value for QOS"));
}

#[test]
fn the_coordinators_of_the_worst_account_get_a_copy_with_only_its_jobs() {
    let copies = |words, settings| listed(words, settings, &["user", "account", "copies"]);
    let (on, nobody) = ("digest.copy_coordinators = true", ["ann bio []", "bob physics []"]);
    assert_eq!([copies("", ""), copies("--no-copies", on)], [nobody, nobody]);
    assert_eq!(copies("", on), ["ann bio [eve,pi]", "bob physics [dean]"]);
    assert_eq!(copies("--exclude-users eve", on)[0], "ann bio [pi]");

    let mail = |words| text(digest(words, "", SACCTMGR, &three_users()).stdout);
    let copied = mail("-u ann --domain example.org --copy-coordinators");
    assert!(copied.starts_with("To: ann@example.org\nCc: eve@example.org, pi@example.org\n"));
    assert!(copied.contains("account bio get a copy, so only its jobs are named."), "{copied}");
    assert!(copied.contains("Job 2 ") && !copied.contains("Job 1 "), "{copied}");
    let alone = mail("-u ann");
    assert!(alone.find("Job 2 ").unwrap() < alone.find("Job 1 ").unwrap(), "{alone}");
}

#[test]
fn a_copy_that_cannot_be_sent_is_never_dropped_in_silence() {
    let run = |sacctmgr| digest("--copy-coordinators", "", sacctmgr, &three_users());
    assert!(text(run(SACCTMGR).stderr).contains(r#"no copy for "x>y""#));
    let hidden = run("echo 'bio|pi'");
    assert!(text(hidden.stdout).contains("To: bob\n"));
    assert!(
        text(hidden.stderr).contains("bob's note, since sacctmgr shows you no account physics")
    );
    let down = run("echo refused >&2; exit 1");
    assert_eq!((down.status.code(), down.stdout.len()), (Some(1), 0));
    assert!(text(down.stderr).contains("can't list the accounts' coordinators: sacctmgr failed"));
}

#[test]
fn the_sites_words_are_filled_in_once_and_in_any_language() {
    let settings = r#"[digest]
subject = "Grüße, {user}"
text = "{user} ({account}): {hours} h, {pct} % {period}. Größter: {worst_job}, ${HOME}\r\n{jobs}"
"#;
    let dump = dump_of(&[Story { name: "{user}\x1b".into(), ..job(3, "bob", "physics", 40) }]);
    let mail = text(digest("", settings, "", &dump).stdout);
    let expected = "To: bob
Subject: =?utf-8?B?R3LDvMOfZSwgYm9i?=
Auto-Submitted: auto-generated
MIME-Version: 1.0
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: 8bit

bob (physics): 6.0 h, 60 % in this period. Größter: 3, ${HOME}
Job 3 \"{user}?\" left 6.0 GPU-hours unused.
";
    assert!(mail.starts_with(expected), "{mail}");

    let dump = dump_of(&[job(3, "bob", "=?utf-8?q?a=0Ab?=", 40)]);
    let mail = text(digest("", "digest.subject = '{account}'", "", &dump).stdout);
    assert!(mail.contains("Subject: =?utf-8?B?PT91dGYtOD9xP2E9MEFiPz0=?=\n"), "{mail}");
}

#[test]
fn a_bad_setting_for_notes_stops_them() {
    let cases = [
        ("digest.text = 'Hello {usr}'", "there is no placeholder {usr} here; choose from user,"),
        ("digest.subject = '{jobs}'", "there is no placeholder {jobs} here"),
        (r#"digest.subject = "a\nBcc: b""#, "expected one line"),
        (r#"digest.text = "\u001b""#, "no control characters"),
        ("digest.exclude_user = ['ann']", "did you mean `digest.exclude_users`"),
        ("digest.exclude_users = 'ann'", "expected a sequence"),
    ];
    for (settings, cause) in cases {
        let output = digest("", settings, "", &three_users());
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{settings}");
        let said = text(output.stderr);
        assert!(said.contains(cause) && said.contains("no note is written"), "{said}");
    }
    assert!(digest("", "merge.fan_in = 0", "", &three_users()).status.success());
}

#[test]
fn remembering_needs_the_end_of_each_job_that_is_over() {
    let folder = tempfile::tempdir().unwrap();
    let words = format!("digest --remember {}/noted.json", folder.path().display());
    let without_end = three_users().replacen("|End|", "|Other|", 1);
    let said = refusal(&format!("{words} --json"), &without_end);
    assert!(said.contains("job 1 is over but has no End"), "{said}");

    let still_running = without_end.replace("|COMPLETED|", "|RUNNING|");
    assert_eq!(rows(&json(&words, &still_running), &["user"]), [""; 0]);
    assert_eq!(rows(&json(&words, &three_users()), &["user"]), ["ann", "bob"]);
}
