//! What some processes on a lab's first node spend, the driver's own share aside.

use std::thread::sleep;
use std::time::{Duration, Instant};

use gpuacct_lab::{Lab, until};

/// This span covers five checkpoints.
const SPAN: Duration = Duration::from_secs(77);

/// One of them at most may call the driver.
pub struct Processes<'a> {
    pub lab: &'a Lab,
    /// The arguments with which pgrep finds them.
    pub pgrep: &'a str,
}

/// The counts are for one second.
pub struct Spending {
    pub cpu_pct: f64,
    pub wake_ups: f64,
    pub calls: f64,
}

struct Totals {
    at: Instant,
    cpu_ns: u64,
    wake_ups: u64,
    calls: u64,
}

impl Processes<'_> {
    pub fn spending(&self) -> Spending {
        let before = self.totals();
        sleep(SPAN);
        let after = self.totals();
        let secs = (after.at - before.at).as_secs_f64();
        let per_sec = |figure: fn(&Totals) -> u64| (figure(&after) - figure(&before)) as f64 / secs;
        Spending {
            cpu_pct: per_sec(|totals| totals.cpu_ns) / 1e7,
            wake_ups: per_sec(|totals| totals.wake_ups),
            calls: per_sec(|totals| totals.calls),
        }
    }

    /// Adds up what the awk program prints for that file of each process in /proc.
    pub fn sum(&self, file: &str, awk: &str) -> u64 {
        let pgrep = self.pgrep;
        let script = format!("for pid in $(pgrep {pgrep}); do awk '{awk}' /proc/$pid/{file}; done");
        let numbers = self.lab.on("n1", &script);
        numbers.lines().map(|number| number.parse::<u64>().expect("it is a number")).sum()
    }

    /// The simulated library counts what is spent inside it. The readings are repeated until its
    /// caller has slept through them.
    fn totals(&self) -> Totals {
        let mut totals = None;
        until("a quiet moment", || {
            let driver = self.lab.driver("n1");
            totals = Some(Totals {
                at: Instant::now(),
                cpu_ns: self.cpu_ns() - driver.last_spent.cpu_ns,
                wake_ups: (self.sum("status", "/^voluntary_ctxt/ { print $2 }"))
                    .saturating_sub(driver.last_spent.wake_ups),
                calls: driver.calls,
            });
            self.lab.driver("n1").calls == driver.calls
        });
        totals.expect("the wait has set it")
    }

    /// A process's CPU clock covers its threads that have ended. Its children's time comes in ticks.
    fn cpu_ns(&self) -> u64 {
        let script = format!(
            r#"perl -e 'for (@ARGV) {{ $time = "\0" x 16; syscall({}, (-$_ - 1) * 8 + 2, $time) == 0 or die $!;
            ($secs, $ns) = unpack("qq", $time); $all += $secs * 1000000000 + $ns }} print $all' $(pgrep {})"#,
            nix::libc::SYS_clock_gettime,
            self.pgrep
        );
        let own: u64 = self.lab.on("n1", &script).parse().expect("it is a number");
        own + self.sum("stat", "{ print $16 + $17 }") * 10_000_000
    }
}
