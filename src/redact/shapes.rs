//! Credentials that can be told without knowing them: by their own shape, or by the key that they stand under.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// How a key ends whose value is a credential, whatever that looks like.
const PASSWORD: &str =
    r"(?:passw(?:or)?d(?:_?hash)?|passphrase|(?:\b|_)(?:pass|pwd|psk)|requirepass|(?-i:[a-z]Pass))[_-]?\d*";
/// How a key ends that is also an ordinary word in messages, or that may hold the name of a Secret.
const TOKEN: &str = concat!(
    r"(?:token|secret|credentials?|(?:\b|_)(?:creds|auth)|(?-i:_KEY)",
    r"|(?:api|access|secret|private|client|signing|encryption|license|account)[_.-]?key(?:[_.-]?(?:data|id))?)",
);
const QUOTED: &str = r#""((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'"#;
/// A backslash ends a word only where it begins an escape of JSON.
const WORD: &str = r#"((?:[^\s"'\\]|\\[^\w\s"'\\])*[^\s"'\\,;.)}\]])"#;
/// More of the same command, whose lines may be continued.
const MORE: &str = r"(?:\\\r?\n|[^\n])*?";

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?im-u){pattern}")).expect("the pattern is a constant")
}

/// In each, the credential is the group that took part.
static UNMISTAKABLE: LazyLock<Regex> = LazyLock::new(|| {
    let value = format!("(?:{QUOTED}|{WORD})");
    let logins = format!(r"sshpass|racadm|(?:oc|podman|docker|skopeo|helm)\s{MORE}login");
    let patterns = [
        r"://[!-.0-9;-~]*:([!-.0-~]+)@",
        r"bearer ([\w.~+/=-]{16,})",
        r#"authorization\W{1,4}basic ([\w+/=]+)"#,
        r"(sha256~[\w-]{20,})",
        r"((?-i:eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]+)",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:-?[\w+/=\\\s:,])*(?:-----END [A-Z ]*PRIVATE KEY-----)?)",
        &format!(r#"(?:curl{MORE}\s(?:-[a-z]*u|--(?:proxy-)?user)|--auth-basic|--creds)[ =]?["']?[^\s:]+:([^\s"']+)"#),
        &format!(r"(?-i:\b(?:{logins}){MORE}\s-p[ =]?){value}"),
        &format!(r"(?-i:\bipmitool{MORE}\s-P ?){value}"),
        r"\bhtpasswd(?: -\w+)* -\w*b\w*(?: -\w+)*(?: [^\s;&|>]+){1,2} ([^\s;&|>]+)",
        &format!(r"\b(?:echo|printf)(?: -n| %s)? {value} *\|{MORE}--password-stdin"),
        &format!(r#"(?-i:\b(?:mysql|mariadb)\w*{MORE}[\s"']-p|\bredis-cli{MORE}\s-a ){value}"#),
        &format!(r#"(?:{PASSWORD}|{TOKEN})s?:\r?\n[ \t]*- ([^\s:]+(?:\r?\n[ \t]*- [^\s:]+)*)\r?$"#),
        r#"(?:passwords|tokens|api_?keys)"?: ?\[([^\[\]{}]+)\]"#,
        &format!(r"(?:\blogin \S+\s+password|\b(?:auth_pass|requirepass|masterauth|rootpw|bindpw))[ \t]+{value}"),
        &format!(r"^[ \t]*(?:[\w.-]*{PASSWORD}|[\w.-]+token)[ \t]+{value};?[ \t\r]*$"),
        &format!(r"\bpassword (?:{QUOTED})"),
        &format!(r#"\bset data secrets?[/ ]\S+{MORE} ["']?\w[\w.-]*={value}"#),
        r#"\bstringData"?: ?\{([^{}]+)\}"#,
        r"\bstringData:\r?\n[ \t]+((?:[^\n]|\n[ \t])+)",
        &format!(r#""value": ?(?:{QUOTED}),\s*"name": ?"[\w.-]*(?:{PASSWORD}|{TOKEN})""#),
        &format!(r#"--from-literal[= ]["']?[\w.-]+={value}"#),
    ];
    compile(&patterns.join("|"))
});

/// A file in a URL, which may be compressed.
static EMBEDDED_FILE: LazyLock<Regex> = LazyLock::new(|| compile(r#"\bdata:[\w/+.;=-]*,([^\s"\\]{8,})"#));
static KEY_ENDING: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"(?:({PASSWORD})|{TOKEN})\b")));
static KEY: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"(?:{PASSWORD}|{TOKEN})\z")));

static MENTION: LazyLock<Regex> = LazyLock::new(|| compile(r"passw(?:or)?d|passphrase|token|secret_?key|api_?key"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"(?:name|namespace|\bkey|path|file|dir|ref|ur[il]|type|kind|mode|audience|seconds|ttl|timeout|policy)\z")
});
/// A login in an address, or words after one such as `password`.
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| compile(r"://[^\s@/]+@|://[^\s@/:]*:\D\S*@|:\S+@(?:tcp|unix)\(|passw(?:or)?d:? +\S"));

/// What follows the key of a map, an assignment, an element or a variable's `name`, up to its value.
static AFTER_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let separator =
        r#"["']?(?:,?\s*["']?value["']?[ \t]*[:=]|[ \t]*(?:=>|[:=]))[ \t]*(?:[|>][+-]?\r?\n\s*|\r?\n----\r?\n)?"#;
    compile(&format!(r"\A(?:{separator}(?:{QUOTED}|{WORD})|>([^<>\n]+)</)"))
});
/// The same for an option, whose value may be the next word or the next item of a list.
static AFTER_OPTION: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r#"\A(?:["'],\s*| +|\r?\n *- |\r?\n +)(?:{QUOTED}|{WORD})"#)));
/// Values that say where a credential is, or whether there is one.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "true|false|null|none|present|absent|recreated|terminating|deleted";
    compile(&format!(
        r"\A(?:{words}|\[redacted.*|\$[{{(].*|(?-i:\$[A-Z_]+|/[a-z0-9./_-]+|--?[a-z-]+|\.[a-z]+[.\[].*|\w+=(?:True|False|Unknown)))\z"
    ))
});

/// Whether a key or a variable of this name holds a credential.
pub fn names_a_credential(name: &str) -> bool {
    KEY.is_match(name.as_bytes())
}

/// Whether a name holds such a word anywhere, as `DB_PASSWORD_PROD` does. That is too little to search for its value.
pub fn may_name_a_credential(name: &str) -> bool {
    MENTION.is_match(name.as_bytes()) && !is_a_reference(name)
}

/// Whether a key of this name says where a credential is, or what it is like.
pub fn is_a_reference(name: &str) -> bool {
    REFERENCE.is_match(name.as_bytes())
}

/// The password in an argument such as `-pS3cret`, which is unlike an option such as `-profile` or `-port=80`.
pub fn attached_password(argument: &str) -> Option<&str> {
    let is_of_an_option = |c: char| c.is_ascii_lowercase() || "-_.".contains(c);
    let rest = argument.strip_prefix("-p")?;
    let option = rest.split(['=', ' ']).next()?;
    (!option.chars().all(is_of_an_option) && is_literal(rest.as_bytes())).then_some(rest)
}

/// Whether a setting may hold a credential whose ends cannot be told.
pub fn may_hold_a_credential(text: &str) -> bool {
    LOGIN.is_match(text.as_bytes())
}

/// Whether `word` reads as `name-of-something` or `namespace/name`, and is unlike a key or a UUID.
fn is_a_name(word: &[u8]) -> bool {
    let is_a_word = |part: &[u8]| {
        let letters = part.iter().filter(|byte| byte.is_ascii_lowercase()).count();
        let digits = part.iter().filter(|byte| byte.is_ascii_digit()).count();
        letters + digits == part.len() && letters < 16 && digits <= 1
    };
    word.strip_suffix(b":").unwrap_or(word).split(|byte| b"-/".contains(byte)).all(is_a_word)
}

/// Whether `value`, under such a name, is the credential itself.
pub fn is_literal(value: &[u8]) -> bool {
    !value.is_empty() && !HARMLESS.is_match(value)
}

fn group(found: &regex::bytes::Captures<'_>) -> Option<Range<usize>> {
    found.iter().skip(1).flatten().next().map(|group| group.range())
}

/// Where `text` holds a file in a URL.
pub fn embedded_files(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    EMBEDDED_FILE.captures_iter(text).filter_map(|found| group(&found))
}

/// Where `text` holds a credential.
pub fn credentials(text: &[u8]) -> Vec<Range<usize>> {
    let mut found: Vec<_> = UNMISTAKABLE.captures_iter(text).filter_map(|found| group(&found)).collect();
    for key in KEY_ENDING.captures_iter(text) {
        // A value may hold many keys, and is read only once.
        if found.last().is_none_or(|value| !value.contains(&key.get_match().start())) {
            found.extend(value_under(text, key.get_match().range(), key.get(1).is_some()));
        }
    }
    found.retain(|range| is_literal(&text[range.clone()]));
    found
}

/// The value of the key that has the `ending`, if it is a key at all.
fn value_under(text: &[u8], ending: Range<usize>, is_password: bool) -> Option<Range<usize>> {
    const LONGEST_KEY: usize = 200;
    const LONGEST_VALUE: usize = 16_384;
    let is_of_a_key = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let start = ending.start - text[..ending.start].iter().rev().take(LONGEST_KEY).take_while(is_of_a_key).count();
    let key = &text[start..ending.end];
    let rest = &text[ending.end..text.len().min(ending.end + LONGEST_VALUE)];
    let is_option = key.starts_with(b"--");
    let found = AFTER_KEY.captures(rest).or_else(|| AFTER_OPTION.captures(rest).filter(|_| is_option))?;
    let mut value = group(&found)?;
    let is_in_quotes = found.get_match().end() > value.end;
    if !is_in_quotes {
        let is_prose = rest.starts_with(b": ");
        let mut indent = text[..start].iter().rev().take_while(|byte| **byte != b'\n');
        let begins_a_line = indent.all(|byte| b" \t-".contains(byte));
        let word = &rest[value.clone()];
        let names_a_secret = [&b"secret"[..], b"credential", b"credentials"].iter().any(|name| key.ends_with(name));
        let is_ordinary =
            (word.iter().all(u8::is_ascii_alphabetic) && word.len() < 16) || (names_a_secret && is_a_name(word));
        let is_a_verdict = is_prose && key == b"PASS";
        let is_a_sentence = is_prose && !is_password && is_ordinary && !is_whole_line(rest, &value, begins_a_line);
        if is_a_verdict || is_a_sentence || matches!(word.first(), Some(b'{' | b'[')) || !is_literal(word) {
            return None;
        }
        // In a file, the value is the rest of the line.
        if begins_a_line && is_password && !is_option && text.contains(&b'\n') {
            let line = rest[value.start..].split(|byte| *byte == b'\n').next().unwrap_or_default();
            value.end = value.start + line.trim_ascii_end().len();
        }
    }
    Some(ending.end + value.start..ending.end + value.end)
}

fn is_whole_line(rest: &[u8], value: &Range<usize>, begins_a_line: bool) -> bool {
    begins_a_line && matches!(rest.get(value.end), None | Some(b'\n' | b'\r'))
}
