//! The settings of the optional portal. Secrets stay in files of their own, since all users can
//! read this one.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct PortalSettings {
    /// The path under which a proxy passes requests on. It is empty, or has a slash only at its start.
    pub prefix: String,
    pub public: bool,
    /// It serves these besides its host's own cluster. Without a list it serves all.
    pub clusters: Option<Vec<String>>,
    pub refresh_secs: u64,
    pub history_days: u64,
    /// The index keeps the jobs of so many days at most.
    pub index_days: Option<u64>,
    pub index_max_bytes: Option<u64>,
    pub readings_days: u64,
    pub readings_max_bytes: u64,
    /// Every visitor's name must end in `@` and this, and is taken without them.
    pub user_domain: Option<String>,
    pub user_header: String,
    pub proxy_user: Option<String>,
    pub proxy_secret_file: Option<PathBuf>,
    pub oidc: OidcSettings,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OidcSettings {
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub client_secret_file: Option<PathBuf>,
    /// The portal's own address, as visitors type it.
    pub url: Option<String>,
    pub user_claim: Option<String>,
    /// It asks for these besides `openid`.
    pub scopes: Option<Vec<String>>,
}

impl PortalSettings {
    pub fn has_proxy(&self) -> bool {
        self.proxy_user.is_some() || self.proxy_secret_file.is_some()
    }

    pub fn has_oidc(&self) -> bool {
        self.oidc != OidcSettings::default()
    }

    pub fn has_login(&self) -> bool {
        self.has_proxy() || self.has_oidc()
    }
}

impl Default for PortalSettings {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            public: false,
            clusters: None,
            refresh_secs: 30,
            history_days: 366,
            index_days: None,
            index_max_bytes: None,
            readings_days: 14,
            readings_max_bytes: 2048 << 20,
            user_domain: None,
            user_header: "X-Forwarded-User".to_owned(),
            proxy_user: None,
            proxy_secret_file: None,
            oidc: OidcSettings::default(),
        }
    }
}
