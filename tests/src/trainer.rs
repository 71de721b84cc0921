//! A small Python program whose ranks hang, for the scenarios and the demo.

use crate::Setup;

/// The rank that its argument names never gets its batch, and the others wait for it. It goes on
/// when the file `go-on` appears.
const TRAIN: &str = r#"import os, subprocess, sys
from collective import all_reduce
from data import load_batch

def gpu(*words):
    return subprocess.Popen(["gpuload", "--gpu", os.environ["SLURM_LOCALID"], "--mib", "40960", *words])

is_stuck = os.environ["SLURM_PROCID"] == sys.argv[1]
gpu("--profile", "training", "--secs", "3").wait()
kernel = gpu("--profile", "waiting", "--util", "0" if is_stuck else "100", "--secs", "900")
load_batch(is_stuck)
all_reduce()
kernel.terminate()
"#;
const DATA: &str = r#"import os, time
def load_batch(is_stuck):
    while is_stuck and not os.path.exists("go-on"): time.sleep(0.2)
"#;
/// This stands in for a library, and so lies among Python's packages.
const COLLECTIVE: &str = r#"import os, time
def all_reduce():
    while not os.path.exists("go-on"): time.sleep(0.2)
"#;

impl Setup {
    /// Adds `/srv/train.py`. Only the usual release has Python.
    pub fn with_trainer(self) -> Self {
        self.file("/srv/train.py", TRAIN)
            .file("/srv/data.py", DATA)
            .file("/usr/lib/python3/dist-packages/collective.py", COLLECTIVE)
    }
}
