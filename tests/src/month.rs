//! A made-up month on a small cluster, with all that the portal has a page for.

use gpuacct_record::{Intervention, Software};

use crate::story::{Story, of_a_week};

const DAYS: i64 = 31;
const NODE_GPUS: usize = 4;
/// Each program's framework and module.
const SOFTWARE: [(&str, &str, &str); 5] = [
    ("python3", "pytorch", "cuda/12.6"),
    ("gmx", "", "gromacs/2025.1"),
    ("vasp_std", "", "vasp/6.5"),
    ("lmp", "", "lammps/2025"),
    ("namd3", "", "namd/3.0"),
];

/// The accounts, users and roles that go with the month. carol coordinates physics, and dave is staff.
pub const ASSOCIATIONS: &str = "
    for user in carol dave user{02..13}; do id $user &>/dev/null || useradd -m $user; done
    sacctmgr -i add account physics,biology,vision,climate
    sacctmgr -i add account optics parent=physics
    sacctmgr -i add user alice,carol,user04,user08,user12 account=physics
    sacctmgr -i add user bob,dave,user05,user09,user13 account=biology
    sacctmgr -i add user user02,user06,user10 account=vision
    sacctmgr -i add user user03,user07,user11 account=climate
    sacctmgr -i add coordinator account=physics names=carol
    sacctmgr -i modify user dave set adminlevel=operator
    sacctmgr -i modify account physics set GrpTRESMins=gres/gpu=600000";

/// Gives the jobs that ended in the 31 days before `now`, each with its AdminComment. No GPU has two at once.
pub fn up_to(now: i64, nodes: usize) -> Vec<(Story, String)> {
    let (mut free_at, mut jobs) = (vec![[now - DAYS * 86_400; NODE_GPUS]; nodes], Vec::new());
    for nth in 0.. {
        let mut story = of_a_week(nth, 1);
        story.gpus.truncate(nodes);
        let (width, gpus) = (story.gpus.len(), story.gpus[0].len());
        let ready =
            |first: &usize| free_at[*first..first + width].iter().map(|node| node[gpus - 1]).max();
        let first = (0..=nodes - width).min_by_key(ready).unwrap();
        // The queue is emptier on two days of each week.
        let is_weekend = ready(&first).unwrap() / 86_400 % 7 < 2;
        story.start = ready(&first).unwrap() + if is_weekend { 3000 } else { 300 };
        story.wait_secs = if is_weekend { 20 } else { 60 * i64::from(nth % 90) };
        story.first_node = first as u32 + 1;
        if story.start + story.secs as i64 >= now - 600 {
            break;
        }
        for node in &mut free_at[first..first + width] {
            node[..gpus].fill(story.start + story.secs as i64);
            node.sort_unstable();
        }
        jobs.push(with_habits(story, nth));
    }
    jobs
}

fn with_habits(mut story: Story, nth: u32) -> (Story, String) {
    story.user = story.user.replace("user00", "alice").replace("user01", "bob");
    let (_, framework, module) =
        SOFTWARE.into_iter().find(|(program, ..)| *program == story.program).unwrap();
    let named = |name: &str| (!name.is_empty()).then(|| name.to_owned()).into_iter().collect();
    story.host_detail.software = Software {
        frameworks: named(framework),
        modules: named(module),
        cuda: named("12"),
        ..Software::default()
    };
    let is_unused = story.gpus.concat().iter().all(Option::is_none);
    match nth % 40 {
        _ if !story.xids.is_empty() => story.state = "FAILED",
        _ if is_unused => {}
        7 if story.gpus[0].len() > 1 => {
            story.state = "TIMEOUT";
            story.hang(story.secs / 2);
        }
        9 => story.pipeline(5),
        _ => {}
    }
    let (mut record, end) = (story.record(), story.start + story.secs as i64);
    if is_unused && story.secs > 3600 {
        let (warned, idle_secs) = (Some(end - 1800), Some(story.secs));
        record.gpuacct.idle = Some(Intervention {
            warnings: 1,
            warned,
            cancelled: Some(end),
            idle_secs,
            ..Intervention::default()
        });
        story.state = "CANCELLED";
    }
    (story, if nth % 30 == 5 { String::new() } else { record.to_json() })
}
