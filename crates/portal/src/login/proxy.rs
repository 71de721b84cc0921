//! Takes the visitor's name from the site's proxy.
//!
//! Any user of a shared host can send a header, so it counts only from the proxy's own user on a
//! Unix socket, or beside the proxy's secret.

use axum::http::{HeaderMap, HeaderName};
use gpuacct_config::PortalSettings;
use gpuacct_os::log;
use nix::unistd::User;

use super::secrets;
use crate::error::{Error, Refusal};

const SECRET_HEADER: &str = "X-Gpuacct-Secret";
const SHORTEST_SECRET: usize = 16;

pub struct Proxy {
    header: HeaderName,
    uid: Option<u32>,
    secret: Option<String>,
}

impl Proxy {
    pub fn of(settings: &PortalSettings, has_unix_socket: bool) -> Result<Self, Error> {
        let secret = settings.proxy_secret_file.as_deref().map(secrets::read).transpose()?;
        if secret.as_ref().is_some_and(|secret| secret.len() < SHORTEST_SECRET) {
            return Err(Error::Login(format!(
                "the proxy's secret must have {SHORTEST_SECRET} characters or more"
            )));
        } else if secret.is_none() && !has_unix_socket {
            return Err(Error::Login(
                "proxy_user needs a Unix socket in --listen; on a port, set proxy_secret_file"
                    .into(),
            ));
        }
        let uid = |name: &String| {
            let user = User::from_name(name).ok().flatten();
            user.map(|user| user.uid.as_raw())
                .ok_or_else(|| Error::Login(format!("this host has no user {name}")))
        };
        let header = settings.user_header.parse();
        let header = header.map_err(|_| Error::Login("user_header is no header's name".into()))?;
        Ok(Self { header, uid: settings.proxy_user.as_ref().map(uid).transpose()?, secret })
    }

    /// `uid` is that of the other end, on a Unix socket.
    pub fn user(&self, uid: Option<u32>, headers: &HeaderMap) -> Result<Option<String>, Refusal> {
        let names: Vec<_> = headers.get_all(&self.header).iter().collect();
        let shown = headers.get(SECRET_HEADER).and_then(|secret| secret.to_str().ok());
        let has_secret =
            shown.zip(self.secret.as_ref()).is_some_and(|(shown, own)| secrets::same(shown, own));
        let is_proxy = has_secret || (uid.is_some() && uid == self.uid);
        match names[..] {
            [] => Ok(None),
            _ if !is_proxy => {
                log::once(
                    "proxy",
                    format_args!(
                        "{} was ignored, since it came neither from proxy_user nor with the secret",
                        self.header
                    ),
                );
                Ok(None)
            }
            // Apache sends `(null)` for a visitor who has not logged in.
            [name] => Ok(str::from_utf8(name.as_bytes())
                .ok()
                .filter(|name| !matches!(*name, "" | "(null)"))
                .map(str::to_owned)),
            _ => Err(Refusal::bad(format_args!(
                "The proxy must replace {}, and not add a second one.",
                self.header
            ))),
        }
    }
}
