//! `gpuacct run` leaves its command as it would be without it. The scenarios have its figures.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use gpuacct_lab::until;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

const GPUACCT: &str = env!("CARGO_BIN_EXE_gpuacct");
/// Prints its PID, and then the name of each signal that it gets, until its input ends.
const TELLS_SIGNALS: &str = r#"$| = 1; $SIG{$_} = sub { print "$_[0]\n" } for qw(HUP INT QUIT TERM USR1 USR2 WINCH);
    print "$$\n"; vec($input, 0, 1) = 1; 1 until select($ready = $input, undef, undef, 0.05) > 0"#;

fn run(words: &[&str]) -> Command {
    let mut command = Command::new(GPUACCT);
    command.arg("run").args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::piped()).process_group(0);
    command
}

fn ran(words: &[&str]) -> Output {
    run(words).output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

struct Listener {
    gpuacct: Child,
    command: Pid,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Listener {
    fn start() -> Self {
        let mut gpuacct = run(&["--", "perl", "-e", TELLS_SIGNALS]).spawn().unwrap();
        let mut lines = BufReader::new(gpuacct.stdout.take().unwrap()).lines();
        let command = Pid::from_raw(lines.next().unwrap().unwrap().parse().unwrap());
        Self { gpuacct, command, lines }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.gpuacct.id() as i32)
    }

    /// A last signal goes the way that a second copy would, so such a copy would come before it.
    fn assert_got_once(&mut self, signal: Signal) {
        assert_eq!(format!("SIG{}", self.lines.next().unwrap().unwrap()), signal.as_str());
        kill(self.pid(), Signal::SIGWINCH).unwrap();
        assert_eq!(self.lines.next().unwrap().unwrap(), "WINCH", "after {signal}");
    }

    fn end(mut self) {
        assert!(self.gpuacct.wait().unwrap().success());
        assert_eq!(self.lines.count(), 0);
    }
}

fn is_stopped(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("State:\tT")
}

#[test]
fn input_output_and_arguments_pass_through() {
    let script = r#"cat; printf '[%s]' "$@"; echo its own >&2"#;
    let mut child = run(&["sh", "-c", script, "sh", "--json", "", "a b", "--"]).spawn().unwrap();
    let bytes: Vec<u8> = (0..=255).collect();
    child.stdin.take().unwrap().write_all(&bytes).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, [&bytes[..], b"[--json][][a b][--]"].concat());
    assert!(said(&output).lines().any(|line| line == "its own"), "{output:?}");
}

#[test]
fn it_ends_as_the_command_did() {
    for code in [0, 1, 3, 127, 130, 255] {
        assert_eq!(ran(&["sh", "-c", &format!("exit {code}")]).status.code(), Some(code));
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGPIPE, Signal::SIGSEGV] {
        let script = format!("ulimit -c 0; kill -{} $$", signal as i32);
        assert_eq!(ran(&["sh", "-c", &script]).status.signal(), Some(signal as i32));
    }
}

#[test]
fn the_command_inherits_just_what_it_would_without_gpuacct() {
    let state = "grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status; ls /proc/self/fd; env | grep -v '^_=\\|^GPUACCT_RUN=' | sort";
    for before in ["", "trap '' HUP INT PIPE; umask 027; exec 7</dev/null"] {
        let through = |wrapper: &[&str]| {
            let mut shell = Command::new("bash");
            shell.args(["-c", &format!("{before}\nexec \"$@\""), "bash"]).args(wrapper);
            let state = shell.args(["sh", "-c", state]).output().unwrap().stdout;
            // glibc keeps signal 33 for itself, and any program with threads resets it.
            String::from_utf8(state).unwrap().replace("SigIgn:\t00000001", "SigIgn:\t00000000")
        };
        let direct = through(&[]);
        assert!(direct.contains("SigIgn"), "{direct}");
        assert_eq!(through(&[GPUACCT, "run", "--"]), direct, "after `{before}`");
    }
}

#[test]
fn a_signal_reaches_the_command_once_whether_it_is_for_gpuacct_or_for_the_group() {
    use Signal::*;
    let mut listener = Listener::start();
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGINT] {
        for send in [kill::<Signal>, killpg, killpg, kill] {
            send(listener.pid(), signal).unwrap();
            listener.assert_got_once(signal);
        }
    }
    listener.end();
}

#[test]
fn both_stop_and_go_on_together() {
    let mut listener = Listener::start();
    let both = [listener.pid(), listener.command];
    for send in [killpg::<Signal>, kill] {
        send(listener.pid(), Signal::SIGTSTP).unwrap();
        until("both to stop", || both.into_iter().all(is_stopped));
        send(listener.pid(), Signal::SIGCONT).unwrap();
        until("both to go on", || !both.into_iter().any(is_stopped));
        kill(listener.pid(), Signal::SIGUSR1).unwrap();
        listener.assert_got_once(Signal::SIGUSR1);
    }
    listener.end();
}

#[test]
fn the_output_ends_when_the_command_closes_it() {
    let mut child = run(&["sh", "-c", "echo done; exec >&-; read line"]).spawn().unwrap();
    let mut text = String::new();
    child.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    assert_eq!((text.as_str(), child.try_wait().unwrap()), ("done\n", None));
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_command_that_cannot_run_gets_the_shells_status() {
    for (command, status) in [("no-such-command", 127), ("/etc/passwd", 126)] {
        let output = ran(&[command]);
        assert_eq!(output.status.code(), Some(status));
        assert!(said(&output).contains(command.trim_start_matches("/etc/")), "{output:?}");
    }
}

#[test]
fn a_file_that_cannot_be_saved_is_told_of_before_the_command_runs_and_never_changes_its_status() {
    for option in ["--json", "--trace"] {
        let output = ran(&[option, "/no/such/folder/file", "echo", "ran"]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(125), 0));
        assert!(said(&output).contains("/no/such/folder/file"), "{output:?}");

        let output = ran(&[option, "/dev/full", "sh", "-c", "exit 3"]);
        assert_eq!(output.status.code(), Some(3));
        assert!(said(&output).contains("/dev/full: No space left"), "{output:?}");
    }
}
