//! The style and the scripts. They are those of `gpuacct html`, and a little more.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use gpuacct_views::pages::{STYLE, script};

static FILES: LazyLock<[(&str, &str, String); 3]> = LazyLock::new(|| {
    let script = [
        "\"use strict\";\n",
        &script(),
        include_str!("../../assets/figures.js"),
        include_str!("../../assets/update.js"),
        include_str!("../../assets/live.js"),
    ];
    [
        (
            "portal.css",
            "text/css; charset=utf-8",
            [STYLE, include_str!("../../assets/portal.css")].concat(),
        ),
        ("portal.js", "text/javascript; charset=utf-8", script.concat()),
        ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg").to_owned()),
    ]
});

/// It changes with the files, so that browsers may keep them for good.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    format!("{:x}", hasher.finish())
});

/// Gives the file's type and its text.
pub fn named(wanted: &str) -> Option<(&'static str, &'static str)> {
    FILES.iter().find(|(name, ..)| *name == wanted).map(|(_, kind, text)| (*kind, text.as_str()))
}
