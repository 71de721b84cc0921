//! What kind of cluster a scenario wants, and the files that make it so.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpusim::spec::GpuSpec;

use crate::layout;

/// Each way uses its file in slurm-conf-examples/ as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Install {
    Plugin,
    Scripts,
    ScriptsBesideOthers,
    Both,
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Cgroups {
    None,
    V1,
    V2,
}

type ChangeGpus = Box<dyn Fn(usize, &mut Vec<GpuSpec>)>;

/// By default a cluster has the plugin alone, and nodes of 8 CPUs and 4 GPUs, which are also 16
/// shards.
pub struct Setup {
    pub(crate) nodes: usize,
    pub(crate) release: String,
    install: Install,
    gpus: u32,
    change_gpus: ChangeGpus,
    gres: Option<(String, String)>,
    cgroups: Cgroups,
    has_dynamic_nodes: bool,
    slurm_conf: Vec<String>,
    files: Vec<(String, String)>,
    /// What stands in for gpuacct as `cargo xtask install` lays it out.
    product: Option<PathBuf>,
    more_layers: Vec<PathBuf>,
}

impl Setup {
    pub(crate) fn new(nodes: usize) -> Self {
        Self {
            nodes,
            release: layout::release(),
            install: Install::Plugin,
            gpus: 4,
            change_gpus: Box::new(|_, _| {}),
            gres: None,
            cgroups: if layout::host_has_cgroup_v1() { Cgroups::V1 } else { Cgroups::None },
            has_dynamic_nodes: false,
            slurm_conf: Vec::new(),
            files: Vec::new(),
            product: None,
            more_layers: Vec::new(),
        }
    }

    /// Boots one machine as both head and node, runs the script there, and returns its console.
    pub fn run_in_vm(self, script: &str) -> String {
        let setup = Self { cgroups: Cgroups::V2, ..self }.file("/etc/lab/in-vm", script);
        let dir = tempfile::Builder::new().prefix("gpuacct-vm-").tempdir().unwrap();
        let output = setup.launcher("vm", dir.path()).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('\r', "")
    }

    /// Lays the cluster's files out in `dir`, for one of the scripts in tests/lab.
    pub(crate) fn launcher(&self, script: &str, dir: &Path) -> Command {
        let (tree, stage) = (layout::tree(&self.release), layout::stage(&self.release));
        let is_built = tree.join(".built").exists() && stage.exists();
        assert!(
            is_built,
            "the lab for Slurm {} is not built: use `cargo xtask test`",
            self.release
        );
        self.write_files(&dir.join("files"));
        let scripts = layout::workspace().join("tests/lab");
        let product = self.product.clone().unwrap_or(stage);
        let layers = [dir.join("files"), product, layout::simulator(), scripts.join("root"), tree];
        let layers = self.more_layers.iter().chain(&layers);
        let mut command = Command::new(scripts.join(script));
        command.arg(dir).arg(std::env::join_paths(layers).unwrap());
        command
    }

    pub fn release(self, release: &str) -> Self {
        Self { release: release.to_owned(), ..self }
    }

    pub fn install(self, install: Install) -> Self {
        Self { install, ..self }
    }

    /// A cluster that has never had gpuacct, with that folder's files laid over its root.
    pub fn newcomer_with(self, folder: &Path) -> Self {
        Self { product: Some(folder.to_owned()), install: Install::None, ..self }
    }

    /// Lays that folder's files over the cluster's root.
    pub fn layer(mut self, folder: &Path) -> Self {
        assert!(folder.exists(), "{} is missing: use `cargo xtask test`", folder.display());
        self.more_layers.push(folder.to_owned());
        self
    }

    pub fn gpus(self, gpus: u32) -> Self {
        Self { gpus, ..self }
    }

    /// `change` gets each node's number, from 1, and its GPUs. A node left with none has no driver.
    pub fn hardware(self, change: impl Fn(usize, &mut Vec<GpuSpec>) + 'static) -> Self {
        Self { change_gpus: Box::new(change), ..self }
    }

    pub fn each_gpu(self, change: impl Fn(&mut GpuSpec) + 'static) -> Self {
        self.hardware(move |_, gpus| gpus.iter_mut().for_each(&change))
    }

    /// `gpus` gives each node's AMD GPUs by its number, or none to leave it NVIDIA's. gres.conf lists
    /// their files, unless `gres` is called.
    pub fn amd(self, gpus: impl Fn(usize) -> Vec<GpuSpec> + 'static) -> Self {
        let files = |node| {
            let files: Vec<_> =
                gpus(node).iter().map(|gpu| format!("/dev/dri/renderD{}", gpu.minor)).collect();
            let nvidia = format!("/dev/nvidia[0-{}]", self.gpus - 1);
            let files = if files.is_empty() { nvidia } else { files.join(",") };
            format!("NodeName=n{node} Name=gpu File={files}\n")
        };
        let shards = self.gpus * 4;
        let gres_conf = (1..=self.nodes).map(files).collect::<String>()
            + &format!("Name=shard Count={shards}\n");
        let gres = format!("gpu:{},shard:{shards}", self.gpus);
        self.gres(&gres, &gres_conf).hardware(move |node, own| {
            *own = Some(gpus(node)).filter(|gpus| !gpus.is_empty()).unwrap_or(own.clone());
        })
    }

    /// The nodes' `Gres=`, and the text of gres.conf.
    pub fn gres(self, gres: &str, gres_conf: &str) -> Self {
        Self { gres: Some((gres.to_owned(), gres_conf.to_owned())), ..self }
    }

    /// The nodes are not in slurm.conf, and register themselves.
    pub fn dynamic_nodes(self) -> Self {
        let most = format!("MaxNodeCount={}", self.nodes);
        Self { has_dynamic_nodes: true, ..self }.slurm_conf(&most)
    }

    pub fn without_cgroups(self) -> Self {
        Self { cgroups: Cgroups::None, ..self }
    }

    /// More lines for slurm.conf. Of two values for a key, Slurm takes the later.
    pub fn slurm_conf(mut self, lines: &str) -> Self {
        self.slurm_conf.push(lines.to_owned());
        self
    }

    pub fn config(self, toml: &str) -> Self {
        self.file("/etc/gpuacct/gpuacct.toml", toml)
    }

    /// A script that each node runs as it boots, with its name in `$NODE`.
    pub fn on_each_node(self, script: &str) -> Self {
        self.file("/etc/lab/on-node", script)
    }

    /// Works like [`Self::on_each_node`], and gives the nodes the made-up sources of `lab-host`.
    pub fn with_made_up_hosts(self, script: &str) -> Self {
        let mmpmon = "#!/bin/sh\nread -r request\ncat /sys/class/gpfs/answer\n";
        self.file("/usr/lpp/mmfs/bin/mmpmon", mmpmon)
            .on_each_node(&format!("lab-host mount\n{script}"))
    }

    /// A script that the head node runs before Slurm starts.
    pub fn on_head(self, script: &str) -> Self {
        self.file("/etc/lab/on-head", script)
    }

    /// Adds a file. One that starts with `#!` is executable.
    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.files.push((path.to_owned(), content.to_owned()));
        self
    }

    pub(crate) fn uses_cgroup_v1(&self) -> bool {
        self.cgroups == Cgroups::V1
    }

    /// Writes the cluster's topmost layer.
    fn write_files(&self, root: &Path) {
        let write = |path: &str, content: &str| {
            let path = root.join(path.trim_start_matches('/'));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
            let mode = if content.starts_with("#!") { 0o755 } else { 0o644 };
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        };
        let last_gpu = self.gpus - 1;
        let (gres, gres_conf) = self.gres.clone().unwrap_or((
            format!("gpu:{},shard:{}", self.gpus, self.gpus * 4),
            format!(
                "Name=gpu File=/dev/nvidia[0-{last_gpu}]\nName=shard Count={}\n",
                self.gpus * 4
            ),
        ));
        let mut hosts = "127.0.0.1 localhost head\n".to_owned();
        let mut conf = self.plugins(&gres);
        for node in 1..=self.nodes {
            let gres = if gres.is_empty() { String::new() } else { format!("Gres={gres}") };
            let (address, port) = (format!("127.0.1.{node}"), 7000 + node);
            hosts += &format!("{address} n{node}\n");
            let settings = format!("NodeAddr={address} Port={port} CPUs=8 RealMemory=4000 {gres}");
            if self.has_dynamic_nodes {
                write(&format!("/etc/lab/n{node}.dynamic"), &settings);
            } else {
                conf += &format!("NodeName=n{node} {settings}\n");
            }
            let mut gpus = (0..self.gpus).map(|index| GpuSpec::h100(node, index)).collect();
            (self.change_gpus)(node, &mut gpus);
            if !gpus.is_empty() {
                write(&format!("/etc/lab/n{node}.json"), &serde_json::to_string(&gpus).unwrap());
            }
        }
        let (slurm_conf_example, has_plugin) = match self.install {
            Install::Plugin => (example("plugin.conf"), true),
            Install::Scripts => (example("scripts.conf"), false),
            Install::ScriptsBesideOthers => (example("scripts-beside-others.conf"), false),
            Install::Both => (example("both.conf"), true),
            Install::None => (String::new(), false),
        };
        if has_plugin {
            write("/etc/slurm/plugstack.conf", &example("plugstack.conf"));
        }
        write("/etc/hosts", &hosts);
        write(
            "/etc/slurm/scenario.conf",
            &(conf + &slurm_conf_example + &self.slurm_conf.join("\n") + "\n"),
        );
        write("/etc/slurm/gres.conf", &gres_conf);
        write("/etc/slurm/cgroup.conf", &self.cgroup_conf());
        self.files.iter().for_each(|(path, content)| write(path, content));
    }

    fn plugins(&self, gres: &str) -> String {
        let tracking = if self.cgroups != Cgroups::None {
            "ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\nJobAcctGatherType=jobacct_gather/cgroup\n"
        } else {
            "ProctrackType=proctrack/linuxproc\n"
        };
        let gres_types = if gres.is_empty() {
            ""
        } else {
            "GresTypes=gpu,shard\nAccountingStorageTRES=gres/gpu\n"
        };
        format!("{tracking}{gres_types}")
    }

    fn cgroup_conf(&self) -> String {
        let limits = "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\nConstrainDevices=yes\n";
        match (self.cgroups, self.release.as_str()) {
            (Cgroups::V1, _) => format!("CgroupPlugin=cgroup/v1\n{limits}"),
            (Cgroups::V2, _) => format!("CgroupPlugin=cgroup/v2\n{limits}"),
            (Cgroups::None, "22.05") => "CgroupPlugin=cgroup/v1\n".to_owned(),
            (Cgroups::None, _) => "CgroupPlugin=disabled\n".to_owned(),
        }
    }
}

fn example(name: &str) -> String {
    fs::read_to_string(layout::workspace().join("slurm-conf-examples").join(name)).unwrap()
}
