//! What a shell script may reach.

use std::sync::LazyLock;

use regex::Regex;

use super::objects::{Objects, Scope};

static REACHES_THE_API: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(oc|kubectl|curl|helm)\b|secret").expect("the pattern is a constant"));
static NAMESPACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\s(?:-n|--namespace)[ =]?["']?|/namespaces/)([a-z0-9][a-z0-9-]*)"#)
        .expect("the pattern is a constant")
});

/// Where the Secrets are that `script` may print: anywhere, if it can reach the API.
///
/// The namespaces that it names are listed too, for a user who may not read them all.
pub fn printable_by(script: &str) -> Vec<Objects> {
    if !REACHES_THE_API.is_match(script) {
        return Vec::new();
    }
    let named = NAMESPACE.captures_iter(script).map(|found| Scope::Namespace(found[1].to_owned()));
    let secrets = named.chain([Scope::Unstated]).map(|scope| Objects { scope, ..Objects::all("secrets") });
    secrets.chain([Objects::anywhere()]).collect()
}
