//! Billing, the account tree, statements and grants, against what Slurm itself counts.

use gpuacct_lab::portal::{BEHIND_PROXY, columns};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, eventually, until};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::{gpuacct, refusal};

const HOUR: i64 = 3600;
/// bob coordinates science.
const TREE: &str = "
    sacctmgr -i add account science,arts
    sacctmgr -i add account physics parent=science
    sacctmgr -i add account optics parent=physics
    sacctmgr -i add user alice account=physics,optics
    sacctmgr -i add user bob account=arts,science
    sacctmgr -i add coordinator account=science names=bob";

/// A job that is billed 10 for each GPU, or 4 if it has none. Its GPUs are half busy.
fn job(
    id: u32,
    (user, account): (&str, &str),
    gpus: usize,
    start: i64,
    hours: i64,
) -> (Story, String) {
    let story = Story::with(|story| {
        (story.id, story.user, story.account) = (id, user.to_owned(), account.to_owned());
        (story.start, story.secs, story.gpus) =
            (start, (hours * HOUR) as u64, vec![vec![Some(50); gpus]]);
        story.billing = Some((10 * gpus as u64).max(4));
    });
    let record = story.json();
    (story, record)
}

/// Last month, optics has 20 GPU-hours, physics 24 more, science 4 more, and arts a CPU job. The
/// month before has 6 more of physics.
fn add_last_month(lab: &Lab) {
    let [first, _] = lab.last_month();
    lab.add_history([
        job(101, ("alice", "physics"), 2, first - 3 * HOUR, 15),
        job(102, ("alice", "optics"), 1, first + 200 * HOUR, 20),
        job(103, ("bob", "science"), 4, first + 300 * HOUR, 1),
        job(104, ("bob", "arts"), 0, first + 400 * HOUR, 5),
    ]);
}

fn totals(statements: &Value, keys: &[&str]) -> String {
    columns(&statements.as_array().unwrap().iter().map(|own| own["total"].clone()).collect(), keys)
}

/// Gives each statement's total as sreport lists them.
fn as_sreport(statements: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for statement in statements.as_array().unwrap() {
        let secs = (statement["total"]["billing_hours"].as_f64().unwrap() * 3600.0).round();
        lines.push(format!("{}||{secs}", statement["account"].as_str().unwrap()));
    }
    lines.sort();
    lines
}

fn sreport(lab: &Lab, period: [i64; 2]) -> Vec<String> {
    let listing = lab.root(&lab.sreport(period, "seconds"));
    let accounts = listing.lines().filter(|line| line.contains("||") && !line.starts_with("root|"));
    let mut lines: Vec<_> = accounts.map(str::to_owned).collect();
    lines.sort();
    lines
}

#[scenario(each_release)]
fn a_months_statement_has_sreports_billing_hours_and_keeps_a_closed_sub_account() {
    let lab =
        Lab::of(1).config("[cost]\ncurrency = 'EUR'\nper_factored_billing_hour = 0.1").start();
    lab.root(&format!("{TREE}\nsacctmgr -i modify qos normal set UsageFactor=1.5"));
    add_last_month(&lab);
    let statements = gpuacct(&lab, "alice", "statement");
    let keys = [
        "account",
        "allocated_gpu_hours",
        "wasted_gpu_hours",
        "billing_hours",
        "factored_billing_hours",
        "charge",
    ];
    let expected = "arts|0.0|0.0|20.0|30.0|3.0 science|48.0|24.0|480.0|720.0|72.0 physics|44.0|22.0|440.0|660.0|66.0 optics|20.0|10.0|200.0|300.0|30.0";
    assert_eq!(totals(&statements, &keys), expected);
    assert_eq!(as_sreport(&statements), sreport(&lab, lab.last_month()));
    assert_eq!(
        columns(&statements[1]["by_account"], &["account", "charge"]),
        "physics|66.0 science|6.0"
    );
    assert_eq!(columns(&statements[1]["by_user"], &["user", "charge"]), "alice|66.0 bob|6.0");

    lab.root("sacctmgr -i delete user alice account=optics; sacctmgr -i delete account optics");
    assert_eq!(totals(&gpuacct(&lab, "alice", "statement"), &keys), expected);
    let [start, end] = lab.last_month();
    let top = |words: &str| {
        let ranking = gpuacct(
            &lab,
            "alice",
            &format!("top -S uts{start} -E uts{end} --sort account --total {words}"),
        );
        columns(&ranking, &["account", "parent", "billing_hours", "cost"])
    };
    assert_eq!(
        top("--by account -A science"),
        "optics|physics|200.0|30.0 physics|science|440.0|66.0 science||480.0|72.0 (total)||480.0|72.0"
    );
    assert_eq!(
        top("--by account -A Physics,arts"),
        "arts||20.0|3.0 optics|physics|200.0|30.0 physics||440.0|66.0 (total)||460.0|69.0"
    );
    assert!(
        refusal(&lab, "head", "alice", "gpuacct statement -A sceince")
            .contains("Slurm has no account sceince")
    );
}

#[scenario(each_release)]
fn real_jobs_are_billed_as_sreport_bills_them_but_not_for_a_suspension() {
    let weights = "PartitionName=billed Nodes=ALL TRESBillingWeights=CPU=2,GRES/gpu=10";
    let lab = Lab::of(2).slurm_conf(weights).start();
    lab.root(TREE);
    let submit = |options: &str, script| lab.submit(&format!("-p billed {options}"), script);
    let suspended = submit("-A optics -w n1 --gres=gpu:2", "pause");
    suspended.await_pause();
    lab.root(&format!(
        "sleep 2; scontrol suspend {0}; sleep 4; scontrol resume {0}; sleep 1",
        suspended.id
    ));
    let resumed = lab.now();
    suspended.resume().await_end();
    let shrinks = "sleep 2; scontrol update JobId=$SLURM_JOB_ID NumNodes=1; sleep 2";
    submit("-A physics -N2 --gres=gpu:1", shrinks).await_end();
    lab.submit_as("bob", "-p billed -A arts -c 3", "sleep 2").completed();
    let running = submit("-A physics --gres=gpu:1", "pause");
    running.await_pause();
    until("slurmdbd to have all", || {
        lab.root("sacct -aDXnP -o State") == "COMPLETED\nRESIZING\nCOMPLETED\nCOMPLETED\nRUNNING"
    });

    // slurmdbd adds up only hours that are over. So all moves back, and an hour ends within the first job.
    let boundary = lab.now() / HOUR * HOUR - 2 * HOUR;
    let shift = resumed - 1 - boundary;
    lab.sql(&format!(
        "update lab_job_table set time_submit = time_submit - {shift}, time_eligible = time_eligible - {shift},
           time_start = time_start - {shift}, time_end = if(time_end, time_end - {shift}, 0);
         update lab_suspend_table set time_start = time_start - {shift}, time_end = time_end - {shift}"
    ));
    let suspended_secs: i64 =
        lab.sql("select time_end - time_start from lab_suspend_table").parse().unwrap();
    let twice = "select coalesce(sum(time_submit - time_start), 0) from lab_job_table where time_submit > time_start";
    let twice_secs: i64 = lab.sql(twice).parse().unwrap();
    assert_eq!(twice_secs > 0, lab.release == "22.05");
    // sreport goes on billing the first job's core and two GPUs while it is suspended.
    // That of Slurm 22.05 bills the second job's last core and GPU from its first start on.
    let periods = [
        ([boundary - HOUR, boundary], 22 * suspended_secs, &["optics", "physics", "science"][..]),
        ([boundary, boundary + HOUR], 12 * twice_secs, &["physics", "science"]),
    ];
    for (period, excess, accounts) in periods {
        let statements =
            gpuacct(&lab, "root", &format!("statement -S uts{} -E uts{}", period[0], period[1]));
        let by_slurm = sreport(&lab, period);
        assert!(
            by_slurm.iter().all(|line| !line.ends_with("|0")) && by_slurm.len() > 2,
            "{by_slurm:?}"
        );
        let less_the_excess = |line: &String| {
            let (account, secs) = line.split_once("||").unwrap();
            let excess = if accounts.contains(&account) { excess } else { 0 };
            format!("{account}||{}", secs.parse::<i64>().unwrap() - excess)
        };
        assert_eq!(
            as_sreport(&statements),
            by_slurm.iter().map(less_the_excess).collect::<Vec<_>>()
        );
    }
    let hour = format!("statement -A physics -S uts{boundary} -E uts{}", boundary + HOUR);
    assert_eq!(gpuacct(&lab, "root", &hour)[0]["total"]["jobs_to_come"], 1);
    assert!(
        lab.root(&format!("gpuacct {hour}"))
            .contains("Still to come: the waste, energy and credit of 1 running job")
    );
}

#[test]
fn a_closed_period_stays_as_it_was_when_its_running_job_ends() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:2", "gpuload; sleep 3; pause");
    job.await_pause();
    let start: i64 = eventually("slurmdbd to have the start", || {
        lab.root("sacct -j 1 -XnP -o Start").parse().ok()
    });
    let period = format!("top -S uts{} -E uts{}", start - 60, start + 2);
    let figures = || {
        let row = &gpuacct(&lab, "alice", &period)[0];
        (
            columns(&json!([row]), &["allocated_gpu_hours", "billing_hours"]),
            row["jobs_to_come"].clone(),
            row["wasted_gpu_hours"].is_null(),
        )
    };
    let (hours, to_come, lacks_waste) = figures();
    assert_eq!((hours.as_str(), to_come, lacks_waste), ("0.001111|0.000556", json!(1), true));
    job.resume().completed();
    assert_eq!(figures(), (hours, json!(0), false));
}

#[scenario(each_release)]
fn a_long_period_is_asked_for_in_slices_that_slurmdbd_accepts() {
    let lab = Lab::of(1).on_head("echo MaxQueryTimeRange=3-0 >>/etc/slurm/slurmdbd.conf").start();
    let first = lab.now() - 40 * 24 * HOUR;
    lab.add_history((0..30).map(|nth| {
        job(100 + nth, ("alice", "physics"), 1, first + i64::from(nth) * 24 * HOUR, 100)
    }));
    assert!(refusal(&lab, "head", "alice", "sacct -S now-50days").contains("Too wide"));
    for filter in ["", "-s CD"] {
        let ranking = gpuacct(&lab, "alice", &format!("top -S now-50days --no-compare {filter}"));
        assert_eq!(columns(&ranking, &["jobs", "allocated_gpu_hours"]), "30|3000.0");
    }
}

#[test]
fn a_job_without_a_record_gets_the_rate_of_its_nodes_model() {
    let lab = Lab::of(1)
        .gres("gpu:a100:4", "Name=gpu Type=a100 File=/dev/nvidia[0-3]\n")
        .config("[cost]\nhardware_per_gpu_hour = { A100 = 2, H100 = 3, other = 9 }")
        .start();
    let start = lab.now() - 30 * HOUR;
    let on = |id, node, has_record: bool| {
        let story = Story { first_node: node, ..job(id, ("alice", "physics"), 1, start, 10).0 };
        let record = if has_record { story.json() } else { String::new() };
        (story, record)
    };
    // sinfo knows n1, a later job's record tells of n2, and nothing tells of n3.
    lab.add_history([on(101, 1, false), on(102, 2, false), on(103, 2, true), on(104, 3, false)]);
    let jobs = gpuacct(&lab, "alice", "jobs --sort job");
    assert_eq!(
        columns(&jobs, &["cost", "cost_leaves_out"]),
        r#"20.0|[] 30.0|[] 30.0|[] |["hardware"]"#
    );
    assert_eq!(lab.alice("gpuacct top -n --csv -o cost,cost_leaves_out"), "80.0,hardware");
    assert!(
        lab.alice("gpuacct top").contains("The cost leaves out the hardware of 10.0 GPU-hours")
    );
}

#[scenario(each_release)]
fn a_grant_counts_from_the_last_reset_or_the_sites_date_and_binds_sub_accounts() {
    let rules = "PriorityType=priority/multifactor\nPriorityUsageResetPeriod=MONTHLY";
    let lab = Lab::of(1).slurm_conf(rules).start();
    lab.root(&format!("{TREE}\nsacctmgr -i modify account science set GrpTRESMins=gres/gpu=6000"));
    add_last_month(&lab);
    lab.root("printf 'Account;Hours;Start\\r\\nPhysics;50;%s\\r\\n' $(date -d '-100 days' +%d.%m.%Y) >/srv/grants.csv");
    let optics = &gpuacct(&lab, "alice", "statement -A optics --grants /srv/grants.csv")[0];
    let keys = ["granted_to", "granted_by", "allowed_hours", "used_hours", "left_hours"];
    assert_eq!(
        columns(&optics["grants"], &keys),
        "physics|file|50.0|50.0|0.0 science|GrpTRESMins|100.0|48.0|52.0"
    );
    let notes = optics["notes"].to_string();
    assert!(
        notes.contains("of science on lab, which includes optics")
            && notes.contains("It is used up."),
        "{notes}"
    );
    assert!(notes.contains("Slurm itself neither counts nor enforces it"), "{notes}");

    let [first, _] = lab.last_month();
    lab.set_config(&format!(
        "grants.since = {}",
        lab.root(&format!("date -d @{} +%F", first + 100 * HOUR))
    ));
    assert_eq!(
        columns(&gpuacct(&lab, "alice", "statement -A science")[0]["grants"], &["used_hours"]),
        "24.0"
    );

    lab.set_config("grants.file = '/srv/grants.csv'");
    let said =
        lab.root("echo 'optics;many;2026-01-01' >>/srv/grants.csv; gpuacct doctor 2>&1 || true");
    assert!(said.contains(r#"/srv/grants.csv: line 3: "many" is not a number of hours"#), "{said}");
}

#[test]
fn the_portal_has_the_commands_accounts_statement_and_grants() {
    let config = format!("[cost]\nper_billing_hour = 0.1\n{BEHIND_PROXY}");
    let lab = Lab::of(2)
        .slurm_conf("AccountingStorageEnforce=limits\nPriorityType=priority/multifactor")
        .config(&config)
        .start();
    lab.root(&format!("{TREE}\nsacctmgr -i modify account science set GrpTRESMins=gres/gpu=6000"));
    add_last_month(&lab);
    lab.root("sacctmgr -i delete user alice account=optics; sacctmgr -i delete account optics");
    // The first job is suspended for ten of last month's twelve hours, and this one ends in this month.
    let [first, next] = lab.last_month();
    lab.sql(&format!(
        "update lab_job_table set time_suspended = 36000, admin_comment = '' where id_job = 101;
         insert into lab_suspend_table (job_db_inx, id_assoc, time_start, time_end) values (101, 0, {first}, {first} + 36000)"
    ));
    let mut late = job(105, ("bob", "arts"), 0, next - HOUR, 1).0;
    late.secs += 1;
    lab.add_history([(late, String::new())]);
    lab.root("sacctmgr -i add coordinator account=physics names=alice");
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_index();
    let used = |answer: &Value| {
        columns(&answer["allocation"], &["granted_to", "used_hours", "slurm_used_hours"])
    };
    portal.await_api("bob", "/accounts/physics", used, "science|34.0|0.0");
    assert_eq!(used(&portal.api("alice", "/accounts/physics")), "science||");
    assert!(
        portal
            .get("bob", "/accounts/physics")
            .text()
            .contains("Slurm lets past use decay, and its count today is 0.")
    );

    let keys = [
        "account",
        "jobs",
        "cpu_jobs",
        "allocated_gpu_hours",
        "wasted_gpu_hours",
        "billing_hours",
        "charge",
    ];
    for account in ["science", "physics", "optics", "arts"] {
        let of_command = &gpuacct(&lab, "root", &format!("statement -A {account}"))[0];
        let of_portal = portal.api("root", &format!("/accounts/{account}/statement"));
        assert_eq!(
            columns(&json!([of_portal["total"]]), &keys),
            columns(&json!([of_command["total"]]), &keys)
        );
        assert_eq!(of_portal["grants"], of_command["grants"]);
    }
    let ranking = portal.api("bob", "/accounts?from=2020-01-01&sort=account");
    assert_eq!(
        columns(&ranking["accounts"], &["account", "parent", "allocated_gpu_hours"]),
        "optics|physics|20.0 physics|science|30.0 science||34.0"
    );
    assert_eq!(
        columns(
            &portal.api("bob", "/accounts/science")["by_account"],
            &["account", "billing_hours"]
        ),
        "physics|300.0 science|40.0"
    );
    assert_eq!(columns(&portal.api("bob", "/jobs?account=physics")["ended"], &["job"]), "102 101");
    assert_eq!(
        [
            portal.get("bob", "/accounts/arts/statement").status,
            portal.get("alice", "/accounts/science/statement").status
        ],
        [404; 2]
    );

    let running = lab.submit("-A physics --gres=gpu:4", "pause");
    let counts = |answer: &Value| columns(&json!([answer["total"]]), &["jobs", "jobs_to_come"]);
    portal.await_api("bob", "/accounts/science", counts, "4|1");
    running.await_pause();
    running.resume().completed();
    portal.await_api("bob", "/accounts/science", counts, "4|0");

    // A job that has shrunk is in the index with its first size, and in the queue from its first start.
    let shrinks = "sleep 8; scontrol update JobId=$SLURM_JOB_ID NumNodes=1; pause";
    let shrunk = lab.submit_as("bob", "-A arts -N2 --gres=gpu:4", shrinks);
    shrunk.await_pause();
    let secs = |row: &Value| row["allocated_gpu_hours"].as_f64().unwrap_or(0.0) * 3600.0;
    let of_portal = || secs(&portal.api("root", "/accounts/arts")["total"]);
    until("the portal to have both sizes", || of_portal() >= 8.0 * 8.0 + 4.0 * 3.0);
    until("the portal to count each second once", || {
        of_portal() <= secs(&gpuacct(&lab, "root", "top -A arts -S now-1hours")[0]) + 0.1
    });
}

#[test]
fn a_statement_says_when_slurm_hides_jobs_from_its_reader() {
    let lab = Lab::of(1)
        .slurm_conf("PrivateData=jobs")
        .on_head("echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf")
        .start();
    lab.root(&format!("{TREE}\nsacctmgr -i modify account science set GrpTRESMins=gres/gpu=6000"));
    add_last_month(&lab);
    let [hers, whole] =
        ["alice", "root"].map(|user| lab.run("head", user, "gpuacct statement -A science"));
    assert!(
        hers.contains("Slurm shows you only your own jobs")
            && hers.contains("Only its coordinators and staff can see its use"),
        "{hers}"
    );
    assert!(!whole.contains("Slurm shows you only") && whole.contains("54.0 were used"), "{whole}");
}
