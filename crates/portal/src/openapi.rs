//! The API's description, made from the list of routes.

use serde_json::{Map, Value, json};

use crate::routes::{Access, ROUTES, Route};

const ABOUT: &str = "Each page of the portal is also here, and takes the same log-in. A table is a list of objects. \
    An unknown figure is null, times are epoch seconds, and the keys name their units.";

pub fn document() -> Value {
    let path = |route: &Route| {
        let method = if route.is_post { "post" } else { "get" };
        (route.path.to_owned(), json!({method: operation(route)}))
    };
    json!({
        "openapi": "3.1.0",
        "info": {"title": "gpuacct portal", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT},
        "servers": [{"url": "."}],
        "paths": ROUTES.iter().map(path).collect::<Map<_, _>>(),
    })
}

fn operation(route: &Route) -> Value {
    let text = || json!({"type": "string"});
    let in_path = route.path.split(['{', '}']).nth(1);
    let in_path =
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text()}));
    let in_query = route.params().filter(|_| !route.is_post);
    let in_query = in_query.map(|(name, meaning)| json!({"name": name, "in": "query", "description": meaning, "schema": text()}));
    let refusal = json!({"type": "object", "required": ["error"], "properties": {"error": text()}});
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

fn answer(route: &Route) -> Value {
    if route.answer.is_empty() {
        return json!({"application/gzip": {}});
    }
    let mut keys: Map<_, _> = route.answer.iter().map(|&key| (key.to_owned(), json!({}))).collect();
    let notices = json!({"type": "array", "items": {"type": "string"}, "description": "What is old, missing or left out"});
    let as_of =
        json!({"type": "object", "description": "When the portal last heard from each source"});
    keys.extend([("notices".to_owned(), notices), ("as_of".to_owned(), as_of)]);
    let mut content =
        json!({"application/json": {"schema": {"type": "object", "properties": keys}}});
    if !route.is_post {
        content["text/csv"] = json!({});
    }
    content
}
