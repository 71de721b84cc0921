//! The HTML file around a page's data, with its style and scripts inside.

use serde_json::Value;

pub const STYLE: &str = include_str!("../../assets/style.css");
const SCRIPTS: [&str; 9] = [
    include_str!("../../assets/dom.js"),
    include_str!("../../assets/tables.js"),
    include_str!("../../assets/charts.js"),
    include_str!("../../assets/time.js"),
    include_str!("../../assets/account.js"),
    include_str!("../../assets/job.js"),
    include_str!("../../assets/nodes.js"),
    include_str!("../../assets/list.js"),
    include_str!("../../assets/site.js"),
];

pub fn script() -> String {
    super::job::parts_script() + &SCRIPTS.concat()
}

/// Puts a line at the top of a page whose names have been replaced.
pub fn marked_as_anonymized(page: &str) -> String {
    let notice = "<body>\n<aside class=\"notice\">This page is anonymized. Its job ids and names, \
                  such as user#1, are made up. Its figures and times are real.</aside>";
    page.replacen("<body>", notice, 1)
}

/// `start` is the script's function that is given `data`. `packed` is base64.
pub fn page(start: &str, data: &Value, packed: &[String]) -> String {
    // Inside a script element, only `<` could end it.
    let data = data.to_string().replace('<', "\\u003c");
    let packed = packed.iter().map(|pack| format!("<script type=\"text/plain\">{pack}</script>\n"));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>gpuacct</title>
<style>{STYLE}</style>
</head>
<body>
<noscript>This page draws its figures with JavaScript. It loads nothing from anywhere.</noscript>
<script type="application/json" id="data">{data}</script>
{packed}<script>
"use strict";
{scripts}
{start}(JSON.parse(document.getElementById("data").textContent));
</script>
</body>
</html>
"#,
        packed = packed.collect::<String>(),
        scripts = script(),
    )
}
