// Stands in for the line that `parts_script` in crates/views/src/pages/job.rs puts before the pages' scripts.

/** @type {Array<{key: string, meaning: string}>} */
const PARTS = [];
