//! Every page. Each is also served as JSON under `/api`, and described from this list.

use crate::error::Refusal;
use crate::page::Reply;
use crate::page::grid::TABLE_SORT;
use crate::store::words::Field;
use crate::views::{
    accounts, cluster, compare, job, job_orders, jobs, mig, node, nodes, notes, public, runs,
    statement, studies, tokens, usage, users,
};
use crate::visit::Visit;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Anybody, where the site says so, and otherwise any user.
    Public,
    /// The view shows each user what is theirs to see.
    User,
    Staff,
}

/// A name and its meaning.
type Param = (&'static str, &'static str);

pub struct Route {
    pub path: &'static str,
    pub is_post: bool,
    pub access: Access,
    pub view: fn(&Visit) -> Result<Reply, Refusal>,
    pub summary: &'static str,
    /// The keys of its JSON answer. It has none if it gives a file.
    pub answer: &'static [&'static str],
    own_params: &'static [&'static [Param]],
}

impl Route {
    /// Finds the route of a path's parts.
    fn at(path: &[&str]) -> Option<&'static Self> {
        ROUTES.iter().find(|route| {
            let mut own = route.path.split('/').skip(1);
            path.iter()
                .all(|part| own.next().is_some_and(|own| own == *part || own.starts_with('{')))
                && own.next().is_none()
        })
    }

    pub fn takes(&self, name: &str) -> bool {
        self.params().any(|(known, _)| known == name)
    }

    pub fn params(&self) -> impl Iterator<Item = Param> + use<> {
        let filters = Field::filters()
            .map(|field| (field.0, "Only jobs with this value, in any letter case"));
        let filters = (self.path == "/jobs").then_some(filters).into_iter().flatten();
        let csv = (!self.is_post && !self.answer.is_empty())
            .then_some([("csv", "Gives the table with this key as CSV, with all its rows"), (TABLE_SORT, "Sorts one table, as in by_user.-jobs: its key, a dot, and a field with a minus before it for a falling order")]).into_iter().flatten();
        let cluster = (self.access != Public).then_some((
            "cluster",
            "A cluster's name, or `all`; by default that of the portal's host",
        ));
        self.own_params.iter().copied().flatten().copied().chain(filters).chain(csv).chain(cluster)
    }
}

/// A path that is no route, such as a file's, has no period.
pub fn page_takes(path: &[&str], name: &str) -> bool {
    Route::at(path).map_or(!["from", "to"].contains(&name), |route| route.takes(name))
}

const PERIOD: &[Param] = &[
    ("from", "The first day, such as 2026-03-01"),
    ("to", "The last day, in the portal's time zone"),
];
const SORT: &[Param] = &[("sort", "A column's key, with a minus before it for a falling order")];
const ATTEMPT: &[Param] =
    &[("start", "The attempt that began in this epoch second; by default the latest")];
const NOTE: &[Param] = &[("text", "The note")];
const LIST: &[Param] = &[
    ("q", "Words that must all fit, or a list of ids"),
    ("page", "The page of ended jobs, from 1"),
    ("queue_page", "The page of waiting and running jobs"),
    ("limit", "The jobs on a page, up to 1000"),
    (
        "cursor",
        "Goes on with the ended jobs from `next.cursor` of the last answer, or from `start`. It needs the order `-end` or `end`",
    ),
    (
        "queue_cursor",
        "The same for the waiting and running jobs, which go by when they were submitted",
    ),
    (
        "when",
        "With `ended`, the period has the jobs that ended in it. With `ran`, the default, it has all that ran in it",
    ),
];
const ZOOM: &[Param] = &[
    ("zoom_from", "The charts and the fine readings begin at this epoch second"),
    ("zoom_to", "They end at this one"),
];
const READINGS: &[Param] = &[("node", "The fine readings are those of this node and the next")];
const BACK: &[Param] =
    &[("back", "With `notes` or `user`, a browser goes back to all notes or to the user's")];
const PAIR: &[Param] = &[
    ("a", "One job's id"),
    ("b", "The other's"),
    ("a_start", "The start of the first one's attempt"),
    ("b_start", "That of the other's"),
];
const PART: &[Param] =
    &[("partition", "Only this partition"), ("gpu_type", "Only this type of GPU")];

type View = fn(&Visit) -> Result<Reply, Refusal>;

const fn get(
    path: &'static str,
    access: Access,
    view: View,
    own_params: &'static [&'static [Param]],
    summary: &'static str,
    answer: &'static [&'static str],
) -> Route {
    Route { path, is_post: false, access, view, summary, answer, own_params }
}

const fn post(route: Route) -> Route {
    Route { is_post: true, ..route }
}

use Access::{Public, Staff, User};

pub static ROUTES: [Route; 30] = [
    get(
        "/public",
        Public,
        public::page,
        &[],
        "The cluster's GPU use by day, with no names",
        &["total", "by_day"],
    ),
    get(
        "/jobs",
        User,
        jobs::page,
        &[LIST, PERIOD, SORT],
        "The jobs that you may see: those in the queue, and those that ran in the period",
        &["queued", "ended", "counts", "next", "changes"],
    ),
    get(
        "/jobs/{id}",
        User,
        job::page,
        &[ATTEMPT, ZOOM, READINGS],
        "One job, as `gpuacct show --json` has it, with its place in the queue and its fine readings",
        &["job", "queue", "readings", "attempts", "notes"],
    ),
    get(
        "/jobs/{id}/script",
        User,
        job_orders::script,
        &[ATTEMPT],
        "A job's script and submit line, for its owner and for staff",
        &["submit_line", "script"],
    ),
    get(
        "/jobs/{id}/bundle",
        User,
        job::bundle,
        &[ATTEMPT],
        "A job's support bundle, as a .tar.gz",
        &[],
    ),
    post(get(
        "/jobs/{id}/snooze",
        User,
        job_orders::snooze,
        &[ATTEMPT, &[("time", "Such as 2h, or off")]],
        "Keeps an idle job from being cancelled, for its owner and for staff",
        &["snoozed_until"],
    )),
    post(get(
        "/jobs/{id}/notes",
        Staff,
        notes::add_to_job,
        &[ATTEMPT, NOTE],
        "Adds a note on a job",
        &["added"],
    )),
    get("/compare", User, compare::page, &[PAIR], "Two jobs side by side", &["jobs"]),
    get(
        "/runs",
        User,
        runs::page,
        &[PERIOD, &[("user", "Whose runs; by default your own")]],
        "A user's training runs with their goodput, as `gpuacct runs` has them",
        &["runs", "jobs"],
    ),
    get("/users", Staff, users::ranking, &[PERIOD, SORT], "All users' GPU time", &["users"]),
    get(
        "/users/{name}",
        User,
        users::page,
        &[PERIOD],
        "A user's efficiency, best changes, fair share and waiting jobs, for that user and for staff",
        &["total", "changes", "over_time", "fair_share", "running", "worst", "waiting", "notes"],
    ),
    post(get(
        "/users/{name}/notes",
        Staff,
        notes::add_to_user,
        &[NOTE],
        "Adds a note on a user",
        &["added"],
    )),
    get(
        "/accounts",
        User,
        accounts::ranking,
        &[PERIOD, SORT],
        "The accounts that you coordinate, or all for staff, with their LevelFS",
        &["accounts", "allocation"],
    ),
    get(
        "/accounts/{name}",
        User,
        accounts::page,
        &[PERIOD],
        "An account's use with that of its sub-accounts, for its coordinators and for staff",
        &["total", "allocation", "by_month", "by_user", "by_account", "by_month_and_user"],
    ),
    get(
        "/accounts/{name}/statement",
        User,
        statement::page,
        &[&[("month", "Such as 2026-03; by default last month")]],
        "An account's month as `gpuacct statement` has it, for its coordinators and for staff",
        &["total", "by_user", "by_account", "grants", "notes"],
    ),
    get(
        "/demand",
        Staff,
        studies::demand,
        &[],
        "Waits, peak use and idle GPUs by partition and model, as `gpuacct demand` has them",
        &["demand"],
    ),
    get(
        "/cluster",
        Staff,
        cluster::page,
        &[],
        "The cluster now",
        &["states", "failed_gpus", "standing_still", "last_day", "wasters", "waiting", "gpus"],
    ),
    get(
        "/usage",
        Staff,
        usage::page,
        &[PERIOD, PART],
        "Capacity, and allocated and worked GPU-hours",
        &["total", "over_time", "by_partition", "by_gpu_type"],
    ),
    get(
        "/nodes",
        Staff,
        nodes::ranking,
        &[PERIOD, SORT],
        "Failed GPUs, suspect nodes, hardware faults and all nodes",
        &["failed_gpus", "suspects", "faults", "nodes"],
    ),
    get(
        "/nodes/{name}",
        Staff,
        node::page,
        &[PERIOD, ZOOM],
        "A node's state, jobs, events and faults",
        &["node", "total", "gpus", "failed_gpus", "tickets", "jobs", "events", "faults", "notes"],
    ),
    post(get(
        "/nodes/{name}/notes",
        Staff,
        node::add_note,
        &[NOTE],
        "Adds a note on a node",
        &["added"],
    )),
    get(
        "/software",
        Staff,
        studies::software,
        &[PERIOD],
        "GPU and CPU time by what the jobs ran",
        &["software", "framework", "module", "container", "cuda", "nccl"],
    ),
    get(
        "/mig",
        Staff,
        mig::page,
        &[],
        "Jobs that would have fitted a MIG instance, and how many GPUs to split",
        &["advice", "plans", "profiles", "candidates"],
    ),
    get(
        "/warnings",
        Staff,
        studies::warnings,
        &[],
        "Idle jobs that were warned or cancelled",
        &["summary", "queued", "ended"],
    ),
    get("/notes", Staff, notes::page, &[], "The latest notes", &["notes"]),
    post(get("/notes/{id}/delete", Staff, notes::delete, &[BACK], "Deletes a note", &["deleted"])),
    post(get(
        "/notes/{id}/restore",
        Staff,
        notes::restore,
        &[BACK],
        "Brings back a note that was deleted in the last 30 days",
        &["restored"],
    )),
    get(
        "/tokens",
        User,
        tokens::page,
        &[],
        "Your tokens for scripts, or all for staff",
        &["tokens"],
    ),
    post(get(
        "/tokens/new",
        User,
        tokens::add,
        &[&[
            ("name", "What it is for"),
            ("days", "For how many days it works, up to 366; by default 90"),
        ]],
        "Makes a token. A token can't make another",
        &["token"],
    )),
    post(get(
        "/tokens/{id}/revoke",
        User,
        tokens::revoke,
        &[],
        "Revokes a token, for its owner and for staff",
        &["revoked"],
    )),
];
