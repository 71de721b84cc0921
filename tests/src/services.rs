//! A relay, a firewall in front of slurmdbd, and a mail server, for the scenarios that need them.

use crate::{Lab, Setup, until};

/// All nodes share one network, so those behind the firewall know slurmdbd by another address.
const FIREWALL: &str = "
    echo '127.0.0.1 dbd' >>/etc/hosts
    ip rule add pref 10 to 127.0.9.9 ipproto 6 dport 6819 prohibit
    ip rule add pref 20 lookup local
    ip rule del pref 0";
const BEHIND_FIREWALL: &str = "
    sed 's/^127.0.0.1 dbd/127.0.9.9 dbd/' /etc/hosts >/run/hosts
    mount --bind /run/hosts /etc/hosts";

impl Setup {
    /// Closes slurmdbd's port to every node but n1.
    pub fn with_firewall(self) -> Self {
        let on_node = format!("[[ $NODE != n1 ]] || exit 0{BEHIND_FIREWALL}");
        self.slurm_conf("AccountingStorageHost=dbd").on_head(FIREWALL).on_each_node(&on_node)
    }
}

impl Lab {
    pub fn start_relay(&self, node: &str) {
        let starts = || {
            self.syslog()
                .iter()
                .filter(|line| line.ends_with(&format!("on {node} is ready")))
                .count()
        };
        let before = starts();
        self.on(node, "setsid gpuacct relay </dev/null >/dev/null 2>&1 & echo $! >/run/relay.pid");
        until("the relay to be ready", || starts() > before);
    }

    pub fn kill_relay(&self, node: &str) {
        self.on(node, "pid=$(cat /run/relay.pid); kill -KILL $pid; while ps -o stat= -p $pid | grep -qv Z; do sleep 0.05; done");
    }

    /// Starts an SMTP server, to which /usr/sbin/sendmail delivers. Only the usual release has both.
    pub fn start_mail_server(&self) {
        self.root(
            "printf 'account default\\nhost 127.0.0.1\\nfrom gpuacct@lab.test\\n' >/etc/msmtprc
             setsid -f python3 -m aiosmtpd -n -l 127.0.0.1:25 -c aiosmtpd.handlers.Mailbox /srv/mail </dev/null >/dev/null 2>&1",
        );
        until("the mail server to listen", || self.root("ss -Hltn").contains(":25 "));
    }

    /// Gives the messages that the server has taken, oldest first.
    pub fn mails(&self) -> Vec<String> {
        let names = self.root("ls -tr /srv/mail/new");
        names.lines().filter_map(|name| self.read(&format!("/srv/mail/new/{name}"))).collect()
    }
}
