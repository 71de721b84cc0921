//! A made-up job that went well, for a test to spoil in one way.

use gpuacct_record::State;
use gpuacct_record::units::GIB;
use gpuacct_record::*;
use gpuacct_slurm::sbatch;

pub const START: i64 = 1_800_000_000;

/// A made-up job, whose record comes from the real merge.
#[derive(Clone, Debug)]
pub struct Story {
    pub id: u32,
    pub name: String,
    pub user: String,
    pub account: String,
    pub state: &'static str,
    pub start: i64,
    /// It waited in the queue for this long before its start.
    pub wait_secs: i64,
    pub secs: u64,
    /// Its count of Slurm's billing resource.
    pub billing: Option<u64>,
    pub limit_secs: u64,
    /// For each node, each GPU's utilisation while the job works. `None` is never opened.
    pub gpus: Vec<Vec<Option<u64>>>,
    pub first_node: u32,
    pub node_gpus: u64,
    pub model: &'static str,
    pub gpu_mib: u64,
    pub program: &'static str,
    pub idle_start_secs: u64,
    pub idle_tail_secs: u64,
    pub hot_secs: u64,
    /// The cores, the memory and their use are those of each node.
    pub cores: u64,
    pub cpu_pct: u64,
    pub memory_gib: u64,
    pub peak_mib: u64,
    pub reasons: Vec<Reason>,
    /// Each is on the last node's first GPU, three quarters of the way through.
    pub xids: Vec<u64>,
    pub missing_nodes: u32,
    pub script: ScriptLines,
    /// The job's `#SBATCH` options. By default they say what the other fields do, with a task a node.
    pub options: Option<&'static str>,
    /// The rest of its script.
    pub commands: Script,
    pub limits: Option<Limits>,
    pub labels: Vec<(String, String)>,
    /// For this long at the end of its work, each GPU that is in use only waits.
    pub waiting_secs: Option<u64>,
    /// The clock of the last node's last GPU. The others are at their top clock.
    pub slow_clock_pct: Option<u64>,
    /// The tensor cores' share at full load.
    pub tensor_pct: u64,
    /// This is the same on every node, but only the first has a GPU that fell idle in a stall.
    pub course: Course,
    /// If this is set, the nodes after the first have it instead.
    pub other_course: Option<Course>,
    pub output: Option<Output>,
    /// Each node has these figures besides its cores and memory, and this detail.
    pub host: Host,
    pub host_detail: HostDetail,
}

impl Default for Story {
    fn default() -> Self {
        Self {
            id: 4242,
            name: "train".into(),
            user: "alice".into(),
            account: "physics".into(),
            state: "COMPLETED",
            start: START,
            wait_secs: 600,
            billing: None,
            secs: 10_000,
            limit_secs: 12_000,
            gpus: vec![vec![Some(90)]],
            first_node: 1,
            node_gpus: 4,
            model: "NVIDIA H100 80GB HBM3",
            gpu_mib: 61_440,
            program: "python3",
            idle_start_secs: 0,
            idle_tail_secs: 0,
            hot_secs: 0,
            cores: 8,
            cpu_pct: 70,
            memory_gib: 100,
            peak_mib: 61_440,
            reasons: Vec::new(),
            xids: Vec::new(),
            missing_nodes: 0,
            script: ScriptLines::new(),
            options: None,
            commands: Script { launches: true, ties: Some(Vec::new()), ..Script::default() },
            limits: Some(Limits {
                cpus: Some(64),
                mem_mib: Some(500_000),
                gpus: Some(4),
                nodes: 32,
                ..Limits::default()
            }),
            labels: Vec::new(),
            waiting_secs: None,
            slow_clock_pct: None,
            tensor_pct: 60,
            course: Course::default(),
            other_course: None,
            output: None,
            host: Host::default(),
            host_detail: HostDetail::default(),
        }
    }
}

impl Story {
    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut story = Self::default();
        change(&mut story);
        story
    }

    /// Has the job hang for its last seconds, after the first GPU stopped.
    pub fn hang(&mut self, secs: u64) {
        let to_ms = (self.start + self.secs as i64) * 1000;
        let from_ms = to_ms - secs as i64 * 1000;
        let first = Some(Stopped {
            went_on_to_wait: false,
            at_ms: from_ms,
            node: "n1".into(),
            gpu: 0,
            tied: false,
        });
        self.course.stalls =
            Some(vec![Stretch { from_ms, to_ms, waiting: true, first, ..Stretch::default() }]);
        self.waiting_secs = Some(secs);
    }

    /// Has Megatron count from one iteration to another, after a start-up of so many seconds.
    pub fn train(&mut self, start_up_secs: u64, (from, to): (u64, u64), secs_each: u64) {
        let (at, us) = (
            |done: u64| self.start + (start_up_secs + done * secs_each) as i64,
            secs_each * 1_000_000,
        );
        let progress = Progress {
            source: "megatron".to_owned(),
            iterations: Some(to - from),
            last_iteration: Some(to),
            planned_iterations: Some(5000),
            iteration_us: Some(IterationTimes { median: us, p10: us, p90: us, slowest: us }),
            first: Some(at(10)),
            last: Some(at(to - from)),
            timed_by_log: true,
            ..Progress::default()
        };
        self.output = Some(Output { progress: Some(progress), ..Output::default() });
    }

    /// Gives the job ten steps of one length. Step 3 is that busy, and the others 90 %.
    pub fn pipeline(&mut self, pct: u64) {
        let (ms, gpu_ms) = (self.secs * 100, self.secs * 100 * self.gpus[0].len() as u64);
        let step = |id: u64, pct| Step {
            start: Some(self.start + (id * self.secs / 10) as i64),
            ms,
            gpu_ms,
            busy_ms: Some(gpu_ms * pct / 100),
            waiting_ms: None,
            peak_bytes: (pct > 0).then_some(GIB),
        };
        self.course.steps =
            (0..10).map(|id| (id.to_string(), step(id, if id == 3 { pct } else { 90 }))).collect();
    }

    /// Has each node use Lustre at /scratch, with no other job there.
    pub fn use_scratch(&mut self, opens: u64, read_bytes: u64, wait_secs: u64) {
        let (read_bytes, wait_ms) = (Some(read_bytes), Some(wait_secs * 1000));
        let (kind, opens, metadata_ops) = ("lustre".to_owned(), Some(opens), Some(2 * opens));
        let used =
            FileSystem { kind, read_bytes, opens, metadata_ops, wait_ms, ..FileSystem::default() };
        self.host_detail.file_systems.insert("/scratch".to_owned(), used);
        let host = &mut self.host;
        (host.shared_nodes, host.fs_read_bytes) = (Some(0), read_bytes);
        (host.fs_metadata_ops, host.fs_wait_ms) = (metadata_ops, wait_ms);
    }

    /// Puts another job on each of the nodes.
    pub fn share_nodes(&mut self) {
        self.host.shared_nodes = Some(1);
        self.host_detail.file_systems.values_mut().for_each(|used| used.shared = true);
    }

    pub(crate) fn names(&self) -> Vec<String> {
        (self.first_node..).take(self.gpus.len()).map(|number| format!("n{number}")).collect()
    }

    /// What the job was allocated, with these names for CPUs, memory, nodes, billing and GPUs.
    pub(crate) fn tres(&self, [cpu, memory, node, billing, gpu]: [&str; 5]) -> String {
        let nodes = self.gpus.len() as u64;
        let gpus =
            Some(self.gpu_count()).filter(|&gpus| gpus > 0).map(|gpus| format!(",{gpu}={gpus}"));
        let (cores, mib) = (self.cores * nodes, self.memory_gib * nodes * 1024);
        let billed = self.billing.unwrap_or(cores);
        format!(
            "{cpu}={cores},{memory}={mib},{node}={nodes},{billing}={billed}{}",
            gpus.unwrap_or_default()
        )
    }

    fn gpu_count(&self) -> u64 {
        self.gpus.iter().map(|node| node.len() as u64).sum()
    }

    pub fn tally(&self) -> Tally {
        let reporting =
            self.names().into_iter().take(self.gpus.len() - self.missing_nodes as usize);
        Tally::merge_all((0..).zip(reporting).map(|(position, name)| {
            let mut tally = Tally::of_node(position, self.node(position as usize, name));
            tally.add_position(Some(self.node_gpus), None);
            tally.add_script(self.script.clone());
            tally.add_output(self.output.clone());
            tally.add_host_detail(self.host_detail.clone());
            if self.host.shared_nodes == Some(0) {
                tally.add_alone();
            }
            tally.add_js1();
            tally
        }))
    }

    pub fn record(&self) -> Record {
        let mut record = self.tally().record(&self.names());
        record.gpuacct.labels = self.labels.iter().cloned().collect();
        record.gpuacct.request = Some(self.request());
        record
    }

    fn request(&self) -> Request {
        let gres = Some(self.gpus[0].len())
            .filter(|&gpus| gpus > 0)
            .map(|gpus| format!("--gres=gpu:{gpus}"));
        let usual = format!(
            "-N {} {} -c {} --mem={}G -t {}",
            self.gpus.len(),
            gres.unwrap_or_default(),
            self.cores,
            self.memory_gib,
            clock(self.limit_secs)
        );
        let words = || self.options.unwrap_or(&usual).split_whitespace();
        let options = sbatch::options(words());
        let size = |option: &sbatch::Spelled| {
            Some((option.name.as_slurm_keeps_it().long().to_owned(), option.number()?))
        };
        let nodes = ("nodes".to_owned(), self.gpus.len() as u64);
        let typed =
            options.iter().find_map(|option| option.value.split(':').find(|word| *word == "h100"));
        Request {
            sizes: [nodes].into_iter().chain(options.iter().filter_map(size)).collect(),
            gpu_type: typed.map(str::to_owned),
            command: Some(Vec::new()),
            script: Some(Script {
                options: options.iter().map(|option| option.text.clone()).collect(),
                ..self.commands.clone()
            }),
            limits: self.limits.clone(),
            ..Request::default()
        }
    }

    pub fn run(&self) -> Run {
        let nodes = self.gpus.len() as u64;
        let job = Job {
            id: JobId(self.id),
            cluster: "alps".into(),
            name: Some(self.name.clone()),
            user: self.user.clone(),
            account: Some(self.account.clone()),
            partition: Some("gpu".into()),
            submit: Some(self.start - self.wait_secs),
            eligible: Some(self.start - self.wait_secs),
            billing: self.billing,
            start: Some(self.start),
            end: Some(self.start + self.secs as i64),
            time_limit: Some(clock(self.limit_secs)),
            array_task: None,
            printed_id: Some(self.id.to_string()),
            state: State::read(self.state),
            nodes: Some(nodes),
            node_list: Some(self.names().join(",")),
            gpus: Some(self.gpu_count()),
            gpu_type: None,
            cpus: Some(self.cores * nodes),
            mem_bytes: Some(self.memory_gib * GIB * nodes),
            elapsed_secs: Some(self.secs),
            ..Job::default()
        };
        Run::of_record(job, self.record())
    }

    fn node(&self, position: usize, name: String) -> NodeUsage {
        let ms = |secs: u64| self.start * 1000 + secs as i64 * 1000;
        let (first_ms, last_ms) = (ms(self.idle_start_secs), ms(self.secs - self.idle_tail_secs));
        let working_ms = (last_ms - first_ms) as u64;
        let mut all = Timeline::default();
        let mut gpu = |(index, &pct): (u32, &Option<u64>)| {
            let (mut own, used) = (Timeline::default(), u64::from(pct.is_some()));
            let spans =
                [(ms(0), first_ms, 0), (first_ms, last_ms, used), (last_ms, ms(self.secs), 0)];
            for (from, to, on) in spans {
                let util_pct = Some(on * pct.unwrap_or(0));
                let (mem_mib, power_w) =
                    (Some(on * self.gpu_mib), util_pct.map(|pct| 70 + 6 * pct));
                all.add(from, to, Point { util_pct, mem_mib, power_w });
                own.add(from, to, Point { util_pct, ..Point::default() });
            }
            let busy_ms = working_ms * pct.unwrap_or(0) / 100;
            let pipe = |at_full_load: u64| Some(busy_ms * at_full_load / (self.secs * 1000));
            let is_last =
                position + 1 == self.gpus.len() && index as usize + 1 == self.gpus[position].len();
            let waiting_ms = self.waiting_secs.map(|secs| (secs * 1000).min(busy_ms));
            Gpu {
                work_ms: waiting_ms.map(|ms| Work {
                    waiting: Some(ms),
                    working: Some(busy_ms - ms),
                    ..Work::default()
                }),
                index,
                uuid: format!(
                    "GPU-{:08x}-0000-4000-8000-{index:012x}",
                    self.first_node as usize + position
                ),
                model: Some(self.model.into()),
                used: Some(pct.is_some()),
                method: Some(Method::Accounting),
                busy_ms: Some(busy_ms),
                held_ms: Some(used * working_ms),
                peak_bytes: Some((used * self.gpu_mib) << 20),
                total_bytes: Some(80 * GIB),
                joules: Some(70 * self.secs + busy_ms * 6 / 10),
                throttle_ms: Some(Throttle {
                    thermal: Some(self.hot_secs * 1000),
                    power: Some(0),
                    ..Throttle::default()
                }),
                pipes: Some(Pipes {
                    sm_pct: pipe(90),
                    occupancy_pct: pipe(45),
                    tensor_pct: pipe(self.tensor_pct),
                    clock_pct: self.slow_clock_pct.map(|pct| if is_last { pct } else { 100 }),
                    fp64_pct: pipe(0),
                    fp32_pct: pipe(20),
                    fp16_pct: pipe(10),
                    dram_pct: pipe(50),
                    ..Pipes::default()
                }),
                timeline: own.series(),
                ..Gpu::default()
            }
        };
        let per_gpu: Vec<_> = (0..).zip(&self.gpus[position]).map(&mut gpu).collect();
        let works = per_gpu.iter().any(|gpu| gpu.used == Some(true));
        let time = self.start + self.secs as i64 * 3 / 4;
        let fault =
            |&xid: &u64| Fault { gpu: Some(0), ..Fault::of_xid(xid, None, time, name.clone()) };
        let host = Host {
            cpu_ms: Some(self.secs * self.cores * self.cpu_pct * 10),
            cores: Some(self.cores),
            peak_bytes: Some(self.peak_mib << 20),
            limit_bytes: Some(self.memory_gib * GIB),
            ..self.host.clone()
        };
        let other = self.other_course.as_ref().filter(|_| position > 0);
        let mut course = other.unwrap_or(&self.course).clone();
        let firsts = course.stalls.iter_mut().flatten().flat_map(|stall| &mut stall.first);
        firsts.for_each(|first| first.went_on_to_wait |= position > 0);
        NodeUsage {
            faults: self
                .xids
                .iter()
                .filter(|_| position + 1 == self.gpus.len())
                .map(fault)
                .collect(),
            node: Node {
                name,
                gpus: Some(per_gpu.len() as u64),
                held_ms: works.then_some(working_ms),
                programs: works.then(|| self.program.to_owned()).into_iter().collect(),
                reasons: self.reasons.iter().copied().collect(),
                host: Some(host),
                per_gpu,
                ..Node::default()
            },
            span_ms: Some((ms(0), ms(self.secs))),
            has_gpus: Some(true),
            vendor: None,
            sensors: Default::default(),
            activity: works.then_some(Activity { first_ms, last_ms, longest_gap_ms: 0 }),
            timeline: all,
            margin_ms: 0,
            course,
        }
    }

    /// The record as it is stored by default.
    pub fn json(&self) -> String {
        self.record().to_json()
    }

    /// The record as it is stored under `format = "js1"`.
    pub fn js1(&self) -> String {
        let record = self.record();
        comment::write("", &record, self.tally().js1(&record).as_ref()).unwrap().unwrap()
    }

    /// A line of `sacct -P` under [`HEADER`].
    pub fn row(&self, admin_comment: &str) -> String {
        let Self { id, name, user, account, state, start, secs, .. } = self;
        let (nodes, limit) = (self.gpus.len() as u64, clock(self.limit_secs));
        let gpus =
            Some(self.gpu_count()).filter(|&gpus| gpus > 0).map(|gpus| format!("gres/gpu={gpus},"));
        let tres = format!(
            "{}cpu={},{}mem={}G,node={nodes}",
            self.billing.map(|count| format!("billing={count},")).unwrap_or_default(),
            self.cores * nodes,
            gpus.unwrap_or_default(),
            self.memory_gib * nodes
        );
        let (submit, end, list) =
            (start - self.wait_secs, start + *secs as i64, self.names().join(","));
        format!(
            "{id}|alps|{user}|{account}|gpu|{state}|{submit}|{submit}|{start}|{end}|{limit}|{list}|{tres}|{name}|{admin_comment}\n"
        )
    }
}

pub const HEADER: &str = "JobID|Cluster|User|Account|Partition|State|Submit|Eligible|Start|End|Timelimit|NodeList|AllocTRES|JobName|AdminComment\n";

fn clock(secs: u64) -> String {
    format!("{:02}:{:02}:{:02}", secs / 3600, secs / 60 % 60, secs % 60)
}

/// The `nth` of `count` jobs in a made-up week on 32 nodes. Each user has habits of their own.
pub fn of_a_week(nth: u32, count: u32) -> Story {
    let mut seed = u64::from(nth).wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let mut below = |limit: u64| {
        seed = (seed ^ seed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).wrapping_add(1);
        (seed >> 33) % limit
    };
    let user = below(14);
    let usual_pct = [92, 8, 75, 35, 85, 60, 12][user as usize % 7];
    let (nodes, gpus) =
        [(1, 1), (1, 1), (1, 1), (1, 1), (1, 1), (1, 1), (1, 2), (1, 4), (1, 4), (2, 4)]
            [below(10) as usize];
    let pct = (usual_pct + below(16)).saturating_sub(7).clamp(1, 99);
    let opened = [gpus, gpus, gpus, gpus, gpus, gpus, gpus, 1, 1, user as usize % 2 * gpus]
        [below(10) as usize];
    let secs = 400 + below(30_000) * below(100) / 100;
    Story {
        id: 100_000 + nth,
        name: format!("{}-{}", ["train", "sweep", "md", "infer"][user as usize % 4], below(100)),
        user: format!("user{user:02}"),
        account: ["physics", "biology", "vision", "climate"][user as usize % 4].into(),
        start: START + i64::from(nth) * 604_800 / i64::from(count),
        secs,
        limit_secs: (secs * (11 + below(12)) / 10).next_multiple_of(60),
        gpus: vec![(0..gpus).map(|gpu| (gpu < opened).then_some(pct)).collect(); nodes],
        first_node: 1 + below(33 - nodes as u64) as u32,
        gpu_mib: 700 * pct + below(3000),
        program: ["python3", "gmx", "vasp_std", "lmp", "namd3"][user as usize % 5],
        idle_start_secs: secs * below(4) * below(4) / 40,
        cores: 8 * gpus as u64,
        billing: Some(10 * (nodes * gpus) as u64),
        cpu_pct: 30 + below(55),
        reasons: (below(25) == 0).then_some(Reason::DriverHung).into_iter().collect(),
        xids: (below(150) == 0).then(|| [79, 48, 74][below(3) as usize]).into_iter().collect(),
        labels: (user % 3 == 0)
            .then(|| ("exp".to_owned(), format!("e{}", below(3))))
            .into_iter()
            .collect(),
        ..Story::default()
    }
}

/// That week as `sacct -P` would print it. One job in twelve has no record.
pub fn week(count: u32) -> String {
    let row = |nth| {
        let story = of_a_week(nth, count);
        story.row(&if nth % 12 == 5 { String::new() } else { story.json() })
    };
    [HEADER.to_owned()].into_iter().chain((0..count).map(row)).collect()
}
