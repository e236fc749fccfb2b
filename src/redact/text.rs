//! Learning a secret's value, and hiding it in text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::RwLock;

use super::known::{Known, SHORTEST, is_of_a_name};
use super::shapes;
use super::spellings::{encoded_runs, readings};
use crate::text::printable;

/// What stands in for a secret.
pub const HIDDEN: &str = "[redacted]";

/// A pull secret in a manifest is base64 of a file that holds base64.
const DEEPEST_ENCODING: usize = 2;
/// How much of each further value is learned once the store is full.
const HEAD: usize = 4096;
const SHORTEST_LINE: usize = 8;
const LONGEST_LINE: usize = 4000;

/// Reports and their commands are read by these words, and a Secret that holds just one of them gives nothing away.
const PUBLIC_WORDS: &str = "Available Progressing Degraded Upgradeable Failing Disabled Unknown Managed Unmanaged \
                            Removed operator openshift cluster default version redacted secret secrets create \
                            delete";

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);

/// A number that grows whenever more can be hidden, so that what was written before can be written again.
pub fn knowledge() -> usize {
    KNOWN.read().size()
}

/// Hides `secret` from now on: the whole, each line, and each credential in it.
pub fn learn(secret: &str) {
    learn_nested(secret, 0);
}

/// Learns a value that is written in base64.
pub fn learn_encoded(encoded: &str) {
    match BASE64_STANDARD.decode(encoded).map(String::from_utf8) {
        Ok(Ok(plain)) if plain.trim().len() >= SHORTEST => learn(&plain),
        _ => learn(encoded),
    }
}

/// Learns the password in a URL, which may be malformed.
pub fn learn_from_url(url: &str) {
    let login = url.split_once("://").map_or(url, |(_, rest)| rest).rsplit_once('@');
    if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
        learn(password);
    }
}

/// Takes in that the cluster shows `name` to anyone, so that a Secret which happens to hold it hides nothing.
pub fn learn_name(name: &str) {
    if name.len() >= SHORTEST && name.bytes().all(is_of_a_name) && !KNOWN.read().is_a_name(name.as_bytes()) {
        KNOWN.write().add_name(name.as_bytes());
    }
}

/// Learns the credentials in a text that is not itself a secret.
pub fn learn_credentials_in(text: &str) {
    for credential in credentials_in(text).iter() {
        learn(credential);
    }
}

/// Whether `value`, which stands under `key`, could as well be the name of a Secret.
pub fn may_be_a_name(key: &str, value: &str) -> bool {
    let key = key.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    ["secret", "Secret", "credentials", "Credentials"].iter().any(|ending| key.ends_with(ending))
        && value.contains('-')
        && value.chars().all(|c| c.is_ascii_lowercase() || "-.".contains(c))
}

fn credentials_in(text: &str) -> Vec<String> {
    const KEY_ENDING: usize = 20;
    let mut credentials = Vec::new();
    for reading in readings(text.as_bytes()) {
        for range in shapes::credentials(&reading.bytes) {
            let key = String::from_utf8_lossy(&reading.bytes[range.start.saturating_sub(KEY_ENDING)..range.start]);
            let value = String::from_utf8_lossy(&reading.bytes[range]);
            credentials.extend((!may_be_a_name(&key, &value)).then(|| value.into_owned()));
        }
    }
    credentials
}

fn learn_nested(secret: &str, depth: usize) {
    let mut secret = secret.trim();
    if KNOWN.read().is_full() {
        secret = &secret[..secret.floor_char_boundary(HEAD)];
    }
    let is_public = PUBLIC_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(secret));
    if secret.len() < SHORTEST || is_public || !KNOWN.write().is_new(secret.as_bytes()) {
        return;
    }
    let words = secret.split(|c: char| c.is_whitespace() || "\"',;:=(){}[]<>@&".contains(c));
    if secret.contains('\n') && secret.len() > 64 {
        secret.lines().map(str::trim).filter(|line| says_something(line)).for_each(add);
    } else {
        add(secret);
        secret.lines().map(str::trim).filter(|line| *line != secret && says_something(line)).for_each(add);
    }
    let mut follows_a_key = false;
    for word in words.filter(|word| !word.is_empty() && *word != secret) {
        if follows_a_key || looks_random(word) {
            add(word);
        }
        // As in `.netrc`.
        follows_a_key = word == "password" && secret.starts_with("machine ");
    }
    if depth < DEEPEST_ENCODING {
        for part in credentials_in(secret).into_iter().chain(inner_secret(secret)) {
            learn_nested(&part, depth + 1);
        }
    } else if let Some(password) = password_of(secret) {
        add(password);
    }
}

/// What `secret` stands for, if it is base64 or `user:password`.
fn inner_secret(secret: &str) -> Option<String> {
    let decoded = BASE64_STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.or_else(|| password_of(secret).map(str::to_owned))
}

fn password_of(secret: &str) -> Option<&str> {
    let (_, password) = secret.split_once(':')?;
    (!password.starts_with("//") && !secret.contains([' ', '\n', '"'])).then_some(password)
}

/// Whether a line of a file is more than its structure, which other text shares.
fn says_something(line: &str) -> bool {
    line.len() >= SHORTEST_LINE && !line.ends_with([':', '{', '[']) && !line.starts_with("-----")
}

/// Whether a word of a file could be a key or a password, and is unlike a name, an address or a number.
fn looks_random(word: &str) -> bool {
    let count = |fits: fn(&u8) -> bool| word.bytes().filter(fits).count();
    let digits = count(u8::is_ascii_digit);
    let capitals = count(u8::is_ascii_uppercase);
    let small = count(u8::is_ascii_lowercase);
    let is_a_serial = digits >= 3 && capitals + small >= 3 && !word.contains('.');
    word.len() >= SHORTEST_LINE && (is_a_serial || (digits > 0 && capitals > 0 && small > 0))
}

/// Adds a value as it is, and as it reads once all quoting is taken off.
fn add(value: &str) {
    let readings = readings(value.as_bytes());
    let unquoted = readings.last().and_then(|plainest| plainest.unquoted());
    let mut known = KNOWN.write();
    known.add(value.as_bytes());
    if let Some(plainest) = unquoted.as_ref().or(readings.get(1..).and_then(<[_]>::last)) {
        known.add(&plainest.bytes);
    }
}

/// Where `text` holds a secret, in any spelling. The ranges may overlap.
fn find(text: &[u8], depth: usize) -> Vec<Range<usize>> {
    let readings = readings(text);
    let mut places = Vec::new();
    for reading in &readings {
        let mut found = KNOWN.read().find(&reading.bytes);
        found.extend(shapes::credentials(&reading.bytes));
        found.extend(shapes::embedded_files(&reading.bytes));
        if depth < DEEPEST_ENCODING {
            let runs = encoded_runs(&reading.bytes).into_iter();
            found.extend(runs.filter(|(_, decoded)| !find(decoded, depth + 1).is_empty()).map(|(run, _)| run));
        }
        places.extend(found.into_iter().map(|range| reading.place(range)));
    }
    if let Some(unquoted) = readings.last().and_then(|plainest| plainest.unquoted()) {
        let found = KNOWN.read().find(&unquoted.bytes);
        places.extend(found.into_iter().map(|range| unquoted.place(range)));
    }
    places
}

/// `text` without the secrets learned so far and anything shaped like a credential.
pub fn redact(text: &str) -> Cow<'_, str> {
    redact_up_to(text, text.len())
}

/// The first `length` bytes of `text`, redacted. What follows is read only for the end of a secret.
fn redact_up_to(text: &str, length: usize) -> Cow<'_, str> {
    let searched = &text.as_bytes()[..text.len().min(length + LONGEST_LINE)];
    let mut places = if text.len() < SHORTEST { Vec::new() } else { find(searched, 0) };
    places.retain(|place| place.start < length);
    let text = &text[..length];
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    places.sort_by_key(|place| place.start);
    let mut redacted = String::new();
    let mut done = None;
    for place in places {
        let start = text.floor_char_boundary(place.start);
        if done.is_none_or(|done| start > done) {
            redacted += &text[done.unwrap_or(0)..start];
            redacted += HIDDEN;
        }
        done = done.max(Some(text.ceil_char_boundary(place.end)));
    }
    Cow::Owned(redacted + &text[done.unwrap_or(0)..])
}

/// `text` as it may be shown: redacted, clipped and escaped.
pub fn presentable(text: &str) -> String {
    const LONGEST_TEXT: usize = 32_000;
    let lines: Vec<_> = text.split('\n').map(|line| shortened(line, LONGEST_LINE)).collect();
    printable(&redact(&shortened(&lines.join("\n"), LONGEST_TEXT))).into_owned()
}

/// `text` clipped and escaped. It keeps its secrets, unless it is so long that it may be cut in one.
pub fn tidy(text: &str) -> String {
    if text.len() <= LONGEST_LINE { printable(text).into_owned() } else { presentable(text) }
}

/// `text` cut to about `limit` bytes, in a way that leaves no half of a secret.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    const LONGEST_WORD: usize = 64;
    // Text that has been cut is not cut again for the words that say so.
    if text.len() <= limit + LONGEST_WORD / 2 {
        return text.into();
    }
    // The start of a word that is cut could not be found if the word turned out to be a secret.
    let word = text.as_bytes()[..limit].iter().rev().take(LONGEST_WORD).take_while(|byte| **byte != b' ');
    let length = text.floor_char_boundary(limit - word.count());
    format!("{}… ({} more bytes)", redact_up_to(text, length), text.len() - length).into()
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use rstest::rstest;
    use serde_json::Value;

    use super::*;

    fn in_url(text: &str) -> String {
        utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
    }

    fn in_json(text: &str) -> String {
        Value::from(text).to_string()
    }

    #[rstest]
    fn a_secret_is_hidden_in_each_spelling(
        #[values("Xy7-plain", "Xy7 \"it's\" \\n<&>%41+é?~", "Xy7/0123456789abcdefghijklmnopqrstuvwxyz+ABCDEFGH")]
        secret: &str,
    ) {
        learn(secret);
        let encoded = |prefix: &str| BASE64_STANDARD.encode(format!("{prefix}{secret}\n"));
        let wrapped = encoded(&"-".repeat(52));
        let spellings = [
            secret.to_owned(),
            format!("{secret:?}"),
            in_json(&in_json(secret)),
            in_json(secret).replace('<', r"\u003c").replace('é', r"\u00e9"),
            secret.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;"),
            crate::text::shell_word(secret),
            in_url(secret),
            in_url(secret).replace("%20", "+"),
            in_url(&in_json(secret)),
            encoded(""),
            encoded("a"),
            encoded("me:"),
            format!("{}\n{}", &wrapped[..76], &wrapped[76..]),
            BASE64_URL_SAFE_NO_PAD.encode(secret),
            in_url(&encoded("")),
            BASE64_STANDARD.encode(encoded("")),
        ];
        for spelling in spellings {
            let redacted = redact(&format!("saw ({spelling}) there")).replace(['"', '\'', '\\'], "").replace("%22", "");
            assert_eq!(redacted, "saw ([redacted]) there", "{spelling}");
        }
    }

    #[test]
    fn the_parts_of_a_file_are_hidden_on_their_own() {
        let auth = BASE64_STANDARD.encode("robot:inner-password");
        learn(&format!(r#"{{"auths":{{"quay.example":{{"auth":"{auth}","email":"qa@example.com"}}}}}}"#));
        learn("[default]\nregion = somewhere-far-away\nhandle = AKIA7788QRST\nreceivers:\na line of several words\n");
        for part in [&auth, "inner-password", "AKIA7788QRST", "a line of several words"] {
            assert_eq!(redact(part), HIDDEN);
        }
        assert_eq!(redact("receivers: quay.example"), "receivers: quay.example");
    }

    #[test]
    fn the_password_of_a_netrc_or_a_pgpass_file_is_hidden() {
        learn("machine git.example\nlogin builder\npassword correct-horse\n");
        learn("db.example:5432:app:app:DbPa55.word\n");
        assert_eq!(redact("correct-horse DbPa55.word db.example"), "[redacted] [redacted] db.example");
    }

    #[test]
    fn the_name_of_an_object_is_not_hidden_for_being_in_a_secret() {
        learn("h01-r640");
        learn_name("e26-h01-r640");
        assert_eq!(redact("bmh/e26-h01-r640. e27-h01-r640"), "bmh/e26-h01-r640. e27-[redacted]");
    }

    #[test]
    fn a_part_of_a_long_value_is_hidden() {
        let long: String = (0..4000).map(|number| format!("{number:x}")).collect();
        learn(&long);
        assert_eq!(redact(&format!("got {}...", &long[1001..1100])), "got [redacted]...");
    }

    #[rstest]
    #[case("http://me:‹p@ss›@proxy:8213/x")]
    #[case("Bearer ‹abcdefghijklmnopqrstuvwxyz›")]
    #[case("bmc:\n  username: root\n  password: ‹two words›\n  port: 1")]
    #[case(r#"cm: .data.config="bmc:\n  password: ‹abc›\nport: 1""#)]
    #[case(r#"{"adminPassword":"‹a\"b›","user":"x"}"#)]
    #[case(r#""{\"client_secret\":\"‹abc›\"}""#)]
    #[case(r#"[{"name":"DB_PASSWORD","value":"‹abc›"}]"#)]
    #[case("- name: API_KEY\n  value: ‹abc›\n")]
    #[case("password: |\n  ‹abc›\n")]
    #[case("token: ‹abc›\n")]
    #[case("run --db-password ‹abc› --token=‹def› --v=2")]
    #[case(r#"["--password","‹abc›"]"#)]
    #[case("export DB_PASS='‹a b›'; ls")]
    #[case("<password>‹abc›</password>")]
    #[case(r#"'password' => '‹abc›', <property name="password" value="‹def›"/>"#)]
    #[case(r#"[{"value":"‹abc›","name":"DB_PASSWORD"}]"#)]
    #[case("machine m login u password ‹abc›\n  auth_pass ‹def›\n")]
    #[case(r#"bad password "‹abc›"; ALTER USER u PASSWORD '‹def›'"#)]
    #[case("mysql -uroot -p‹abc› db; redis-cli -a ‹def› ping")]
    #[case(r#"["mysql","-uroot","-p‹abc›"]"#)]
    #[case("tokens:\n  - ‹abc\n  - def›\nport: 1")]
    #[case(r#"{"tokens": [‹"abc", "def"›]}"#)]
    #[case("imagePullSecrets:\n- name: pull\n")]
    #[case("Args:\n      --token\n      ‹abc›\n      --v")]
    #[case("[\n    \"--token\",\n    \"‹abc›\"\n]")]
    #[case(r#"cm: .data.conf="requirepass ‹abc›""#)]
    #[case("port 1\n  db_password ‹abc›\nauth-token \"‹def›\";\nsecret not found")]
    #[case("oc set data secret/db -n a conn=‹abc›")]
    #[case(r#"oc patch secret/db -p '{"stringData":{‹"conn":"abc"›}}'"#)]
    #[case("kind: Secret\nstringData:\n  ‹a: abc\n  b: def›\nEND")]
    #[case("password:\n----\n‹abc›\n")]
    #[case("ipmitool -U root -P ‹abc› power status")]
    #[case("oc login -u kubeadmin -p ‹abc›")]
    #[case("curl -k -u root:‹abc› https://bmc")]
    #[case("source: data:text/plain;base64,‹H4sIAAAAAAAA›")]
    #[case("http://me@corp.example:‹abc›@proxy:3128")]
    #[case("ipmitool -H bmc \\\n  -U root -P ‹abc› power status")]
    #[case("curl -sk \\\n  -sku root:‹abc› x; curl --proxy-user me:‹def› x")]
    #[case("oc --kubeconfig=k login \\\n  -p ‹abc›")]
    #[case("htpasswd -Bbc users alice ‹abc›; racadm -u root -p ‹def› getsysinfo")]
    #[case("oc registry login --auth-basic=robot:‹abc›")]
    #[case("echo ‹abc› | podman login --password-stdin x")]
    #[case("oc create secret generic s --from-literal=a=‹abc› --from-literal b='‹d e›'")]
    #[case(r"export BMC_PASSWORD=‹ab\!c›")]
    #[case(
        "‹-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,AB\n\nabc\n-----END RSA PRIVATE KEY-----›"
    )]
    #[case("cloud-credential: Degraded=True (Failing)\nerror: cloud-credential: not-degraded: x")]
    #[case("cannot read secret: openshift-config/metal3-pull is gone")]
    #[case("https://api:6443/a@b")]
    #[case("PASS: delete-samples-config (2s)")]
    #[case("cannot read the secret: secrets \"x\" not found; invalid token: expired")]
    #[case("metal3-ironic-password: absent\npull-secret: .data.x is not set")]
    #[case("--password-file /etc/p --token=$(TOKEN) secretName: a automountServiceAccountToken: false")]
    fn credentials_are_told_by_shape_or_by_key(#[case] marked: &str) {
        let expected = regex::Regex::new("‹[^›]*›").unwrap().replace_all(marked, HIDDEN);
        assert_eq!(redact(&marked.replace(['‹', '›'], "")), expected);
        assert_eq!(redact(&expected), expected, "hiding twice changes nothing");
    }

    #[test]
    fn a_word_that_reports_are_read_by_is_no_secret() {
        learn("Degraded");
        learn("secret");
        assert_eq!(redact("Degraded=True; oc get secret undo-1"), "Degraded=True; oc get secret undo-1");
    }

    #[test]
    fn a_cut_leaves_no_half_secret_whether_or_not_it_is_known() {
        learn("straddles-the-cut");
        for word in ["straddles-the-cut", "straddles-unknown"] {
            assert!(!presentable(&format!("{0}{word}{0}", "x".repeat(3990))).contains("straddles"));
        }
    }
}
