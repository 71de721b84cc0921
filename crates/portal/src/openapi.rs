//! The API's description, made from the list of routes and the fields' meanings.

use gpuacct_advice::Verdict;
use serde_json::{Map, Value, json};

use crate::page::terms;
use crate::routes::{Access, ROUTES, Route};
use crate::store::search::Order;
use crate::store::words::FLAGS;
use crate::views::job_rows;

const ABOUT: &str = "Each page of the portal is also here. A table is a list of objects. An unknown figure is null, times are epoch \
    seconds, and the keys name their units.\n\n\
    To log in, make a token on the portal's page /tokens, and send it as `Authorization: Bearer TOKEN`. It has your own rights.\n\n\
    To get every job, ask for /jobs, and then again with the same parameters and with `cursor` set to the answer's `next.cursor`, until that \
    is null. A page may be short or empty before the end. A job that the portal gets meanwhile may be left out, as is one that slurmdbd got late. `page` reaches only the latest 5,000 jobs, and shifts when jobs end.";

/// These keys of an answer hold something else than a table's rows.
#[rustfmt::skip]
const OTHER_ANSWERS: [(&str, &str); 25] = [
    ("counts", "How many jobs are `queued` and `ended`, up to 5,000 each, and whether `more_match`"),
    ("next", "The `cursor` and the `queue_cursor` to go on from. Each is null after the last job, and in an order that has no cursor"),
    ("job", "The job as `gpuacct show --json` has it. The manual's record.md and record.schema.json describe its record"),
    ("queue", "For a job in the queue: `reason`, `why`, `expected_start`, `jobs_ahead`, the `blockers` that it waits for and that you may see, and `now`, a Row"),
    ("readings", "The fine readings: `start`, `step_secs`, and `lines` with a `series`, a `node`, a `gpu` and one of `values` for each step"),
    ("submit_line", "The command that submitted the job"),
    ("script", "The job's script"),
    ("snoozed_until", "When the snooze ends"),
    ("added", "The note's id"),
    ("deleted", "The note's id"),
    ("restored", "The note's id"),
    ("revoked", "The token's id"),
    ("token", "The token. It is not shown again"),
    ("tickets", "The text of a repair ticket for each GPU that has failed"),
    ("advice", "Sentences"),
    ("summary", "Sentences"),
    ("/compare jobs", "Both jobs as `gpuacct show --json` has them"),
    ("/accounts/{name}/statement notes", "Sentences"),
    ("notices", "Sentences on what is old, missing or left out"),
    ("as_of", "When the portal last heard from each source"),
    ("period", "The days `from` and `to` that the page is about"),
    ("currency", "The unit of all costs"),
    ("time_zone", "The zone of all days, and of the times in CSV"),
    ("error", "Why the request was refused"),
    ("changes", "The changes that would save most, each a Row"),
];
const ONE_ROW: [&str; 3] = ["total", "states", "node"];
const IN_EVERY_ANSWER: [&str; 5] = ["notices", "as_of", "period", "currency", "time_zone"];

pub fn document() -> Value {
    let path = |route: &Route| {
        let method = if route.is_post { "post" } else { "get" };
        (route.path.to_owned(), json!({method: operation(route)}))
    };
    let described = |about: &str, keys: Vec<&str>| {
        let fields: Map<_, _> = keys
            .into_iter()
            .map(|key| (key.to_owned(), json!({"description": terms::meaning(key)})))
            .collect();
        json!({"type": "object", "description": about, "properties": fields})
    };
    let keys_of =
        |is_queued| job_rows::empty(is_queued).columns.iter().map(|column| column.key).collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "gpuacct portal", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT},
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "A token from the page /tokens"}},
            "schemas": {
                "QueuedJob": described("A job that waits or runs", keys_of(true)),
                "EndedJob": described("A job that has ended", keys_of(false)),
                "Row": described("A row of any other table has some of these fields", terms::all().map(|(key, _)| key).collect()),
            },
        },
        "paths": ROUTES.iter().map(path).collect::<Map<_, _>>(),
    })
}

fn values(route: &Route, param: &str) -> Value {
    let choices: Vec<String> = match (route.path, param) {
        ("/jobs", "sort") => {
            Order::keys().flat_map(|key| [key.to_owned(), format!("-{key}")]).collect()
        }
        ("/jobs", "verdict") => Verdict::ALL.map(|verdict| verdict.name().to_owned()).into(),
        ("/jobs", "has") => FLAGS.map(str::to_owned).into(),
        _ => return json!({"type": "string"}),
    };
    json!({"type": "string", "enum": choices})
}

fn operation(route: &Route) -> Value {
    let in_path = route.path.split(['{', '}']).nth(1);
    let in_path = in_path.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let in_query = route.params().filter(|_| !route.is_post);
    let in_query = in_query.map(|(name, meaning)| json!({"name": name, "in": "query", "description": meaning, "schema": values(route, name)}));
    let refusal = json!({"type": "object", "required": ["error"], "properties": {"error": part(route, "error")}});
    let mut operation = json!({
        "summary": route.summary,
        "tags": [match route.access { Access::Public => "public", Access::User => "users", Access::Staff => "staff" }],
        "parameters": in_path.into_iter().chain(in_query).collect::<Vec<_>>(),
        "responses": {
            "200": {"description": "The answer", "content": answer(route)},
            "default": {"description": "A refusal. What you may not see is answered with 404.", "content": {"application/json": {"schema": refusal}}},
        },
    });
    if route.is_post {
        let field = |(name, meaning): (&str, &str)| {
            (name.to_owned(), json!({"type": "string", "description": meaning}))
        };
        let fields = json!({"type": "object", "properties": route.params().map(field).collect::<Map<_, _>>()});
        operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": fields}}});
    }
    operation
}

fn part(route: &Route, key: &str) -> Value {
    let schema = match key {
        "queued" | "wasters" | "standing_still" | "running" => "QueuedJob",
        "ended" | "candidates" | "worst" => "EndedJob",
        _ => "Row",
    };
    let (row, with_path) = (
        json!({"$ref": format!("#/components/schemas/{schema}")}),
        format!("{} {key}", route.path),
    );
    match OTHER_ANSWERS.iter().find(|(name, _)| *name == key || *name == with_path) {
        Some((_, meaning)) => json!({"description": meaning}),
        None if ONE_ROW.contains(&key) => json!({"oneOf": [row, {"type": "null"}]}),
        None => json!({"type": "array", "items": row}),
    }
}

fn answer(route: &Route) -> Value {
    if route.answer.is_empty() {
        return json!({"application/gzip": {}});
    }
    let keys: Map<_, _> = route
        .answer
        .iter()
        .chain(&IN_EVERY_ANSWER)
        .map(|&key| (key.to_owned(), part(route, key)))
        .collect();
    let mut content =
        json!({"application/json": {"schema": {"type": "object", "properties": keys}}});
    if !route.is_post {
        content["text/csv"] = json!({});
    }
    content
}
