//! The pages that a visitor is offered, and the one on which they land.

use maud::{Markup, html};

use super::forms;
use crate::scope::Scope;
use crate::visit::Visit;

const ABOUT_NOW: [(&str, &str); 5] = [
    ("cluster", "Now"),
    ("jobs", "All jobs"),
    ("nodes", "Nodes"),
    ("warnings", "Warnings"),
    ("notes", "Notes"),
];
const REPORTS: [(&str, &str); 6] = [
    ("usage", "Usage"),
    ("users", "Users"),
    ("accounts", "Accounts"),
    ("software", "Software"),
    ("demand", "Demand"),
    ("mig", "MIG"),
];

struct Entry {
    name: String,
    link: String,
    is_here: bool,
}

/// Lists the accounts that the visitor coordinates, but for those under another of them.
pub fn top_accounts<'a>(visit: &'a Visit) -> Vec<&'a str> {
    let (tree, cluster) = (visit.portal.accounts.get(), visit.portal.home().name());
    visit
        .role
        .accounts
        .iter()
        .map(String::as_str)
        .filter(|name| !tree.above(&cluster, name).any(|above| visit.sees_account(above)))
        .collect()
}

fn top_account<'a>(visit: &'a Visit) -> Option<&'a str> {
    if let [only] = top_accounts(visit)[..] { Some(only) } else { None }
}

pub fn home(visit: &Visit) -> String {
    let path = match top_account(visit) {
        _ if visit.user.is_none() => vec!["public"],
        _ if visit.role.is_staff => vec!["cluster"],
        Some(account) => vec!["accounts", account],
        None => vec![if visit.sees_others() { "accounts" } else { "jobs" }],
    };
    visit.link(&path, &[])
}

/// Gives each group's name and pages. A group without a name has its pages in the top row.
fn groups(visit: &Visit) -> Vec<(&'static str, Vec<Entry>)> {
    let (user, page) = (visit.name(), visit.path.split('/').nth(1).unwrap_or_default());
    let page = if page == "compare" { "jobs" } else { page };
    let is_mine = match page {
        "jobs" => !visit.sees_others() || visit.param("user").is_some_and(|name| visit.is(name)),
        "users" => visit.is(visit.subject),
        "runs" => visit.param("user").is_none_or(|name| visit.is(name)),
        _ => false,
    };
    let own = |name: &str, path: &[&str], params: &[(&str, &str)]| Entry {
        name: name.to_owned(),
        link: visit.link(path, params),
        is_here: is_mine && page == path[0],
    };
    let other = |&(path, name): &(&str, &str)| Entry {
        name: name.to_owned(),
        link: visit.link(&[path], &[]),
        is_here: !is_mine && (page == path || (page, path) == ("runs", "users")),
    };
    let mine = vec![
        own("My jobs", &["jobs"], &[("user", if visit.sees_others() { user } else { "" })]),
        own("My efficiency", &["users", user], &[]),
        own("My runs", &["runs"], &[]),
    ];
    let has_public = visit.portal.scope() == Scope::AllJobs
        && (visit.user.is_some() || visit.config.portal.public);
    let public = ("", Vec::from_iter(has_public.then(|| other(&("public", "The cluster")))));
    if visit.role.is_staff {
        vec![
            ("Cluster", ABOUT_NOW.iter().map(other).collect()),
            ("Reports", REPORTS.iter().map(other).collect()),
            ("Mine", mine),
        ]
    } else if visit.sees_others() {
        let mut accounts =
            Vec::from([("accounts", "All accounts"), ("jobs", "Their jobs")].each_ref().map(other));
        if let Some(name) = top_account(visit) {
            let is_here = page == "accounts" && visit.subject == name;
            accounts[0].is_here &= !is_here;
            accounts.insert(
                0,
                Entry {
                    name: name.to_owned(),
                    link: visit.link(&["accounts", name], &[]),
                    is_here,
                },
            );
        }
        vec![("Accounts", accounts), ("Mine", mine), public]
    } else {
        Vec::from_iter(visit.user.is_some().then_some(("", mine)).into_iter().chain([public]))
    }
}

pub fn banner(visit: &Visit) -> Markup {
    let groups = groups(visit);
    let is_open = |pages: &[Entry]| pages.iter().any(|page| page.is_here);
    let links = |pages: &[Entry]| html! { @for page in pages { a href=(page.link) aria-current=[page.is_here.then_some("page")] { bdi { (page.name) } } } };
    html! {
        header.banner {
            a.skip href="#main" { "Skip to the content" }
            a.brand href=(visit.root) { "gpuacct" }
            nav aria-label="Pages" { @for (name, pages) in &groups {
                @if name.is_empty() { (links(pages)) } @else { a href=(pages[0].link) aria-current=[is_open(pages).then_some("true")] { (name) } }
            } }
            div #live hidden {}
            @match &visit.user {
                Some(user) => {
                    bdi.soft { (user) }
                    @if visit.can_log_out { (forms::post(visit, &visit.link(&["logout"], &[]), html! { button { "Log out" } })) }
                }
                None => a href=(visit.link(&["login"], &[])) { "Log in" },
            }
        }
        @for (name, pages) in groups.iter().filter(|(name, pages)| !name.is_empty() && is_open(pages)) {
            nav.tabs aria-label=(name) { (links(pages)) }
        }
    }
}
