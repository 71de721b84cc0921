//! Puts made-up jobs straight into slurmdbd's database, from where the real sacct lists them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};

use crate::Lab;
use crate::story::Story;

const COLUMNS: &str = "job_db_inx, id_job, id_user, account, `partition`, state, time_submit, time_eligible, \
    time_start, time_end, timelimit, nodes_alloc, nodelist, tres_alloc, job_name, admin_comment, id_assoc, id_qos";
/// Slurm numbers them from 3.
const STATES: [&str; 5] = ["COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL"];

impl Lab {
    pub fn now(&self) -> i64 {
        self.root("date +%s").parse().unwrap()
    }

    pub fn sql(&self, statements: &str) -> String {
        self.root(&format!("mariadb -N --local-infile slurm_acct_db <<'END'\n{statements}\nEND"))
    }

    /// Gives the first second of last month, and that of this one.
    pub fn last_month(&self) -> [i64; 2] {
        ["-1 month", ""].map(|shift| {
            self.root(&format!("date -d \"$(date +%Y-%m-01) {shift}\" +%s")).parse().unwrap()
        })
    }

    /// Has slurmdbd add up the time between two whole hours, and gives the command that lists each
    /// account's and user's billing in it.
    pub fn sreport(&self, [start, end]: [i64; 2], unit: &str) -> String {
        // sreport leaves out a time in which the cluster did not exist.
        self.sql(&format!("update lab_event_table set time_start = least(time_start, {start}) where node_name = '' order by time_start limit 1"));
        let [start, end] =
            [start, end].map(|time| self.root(&format!("date -d @{time} +%FT%H:%M")));
        self.root(&format!("sacctmgr -i rollup {start} {end}"));
        format!(
            "sreport -nP -t {unit} -T billing cluster AccountUtilizationByUser start={start} end={end} format=Account,Login,Used"
        )
    }

    /// Each job comes with its AdminComment. Users that the lab lacks are added.
    pub fn add_history(&self, jobs: impl IntoIterator<Item = (Story, String)>) {
        let (mut rows, mut uids) =
            (BufWriter::new(File::create(self.path("/srv/rows.tsv")).unwrap()), HashMap::new());
        let associations =
            self.root("sacctmgr -nP show association cluster=lab format=Account,User,ID");
        let associations: HashMap<_, _> =
            associations.lines().filter_map(|line| line.rsplit_once('|')).collect();
        let plain =
            |text: &str| text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n");
        for (story, comment) in jobs {
            let Story { id, user, account, start, secs, .. } = &story;
            let uid = uids.entry(user.clone()).or_insert_with(|| {
                self.root(&format!("id {user} &>/dev/null || useradd -m {user}; id -u {user}"))
            });
            let state = 3 + STATES.iter().position(|state| *state == story.state).unwrap();
            let (submit, end, minutes) =
                (start - story.wait_secs, start + *secs as i64, story.limit_secs / 60);
            let (nodes, list, tres) = (
                story.gpus.len(),
                story.names().join(","),
                story.tres(["1", "2", "4", "5", "1001"]),
            );
            let (name, comment) = (plain(&story.name), plain(&comment));
            let association =
                associations.get(format!("{account}|{user}").as_str()).unwrap_or(&"0");
            writeln!(
                rows,
                "{id}\t{id}\t{uid}\t{account}\tnormal\t{state}\t{submit}\t{submit}\t{start}\t{end}\t{minutes}\t{nodes}\t{list}\t{tres}\t{name}\t{comment}\t{association}\t1"
            )
            .unwrap();
        }
        rows.flush().unwrap();
        self.sql(&format!("load data local infile '/srv/rows.tsv' into table lab_job_table character set utf8mb4 ({COLUMNS});"));
        self.root("rm /srv/rows.tsv");
    }
}
