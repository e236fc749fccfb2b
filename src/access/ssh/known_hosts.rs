//! Checks a host's key. libssh2's own reader knows neither wildcards nor `@revoked`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use ring::{digest, hmac};
use wildmatch::WildMatch;

use super::config::SshSettings;
use crate::text::shell_word;

struct Entry {
    place: (PathBuf, usize),
    revoked: bool,
    algorithm: String,
    key: Vec<u8>,
}

/// The entries that concern one host.
pub struct KnownKeys(Vec<Entry>);

fn names_host(patterns: &str, name: &str) -> bool {
    if let Some((salt, hash)) = patterns.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        let [salt, hash] = [salt, hash].map(|part| BASE64_STANDARD.decode(part).unwrap_or_default());
        return hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes(), &hash)
            .is_ok();
    }
    let fits = |pattern: &str| WildMatch::new(&pattern.to_lowercase()).matches(name);
    patterns.split(',').any(fits) && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

impl KnownKeys {
    /// Reads the files that the settings name.
    pub fn load(settings: &SshSettings) -> Result<Self> {
        let name = settings.key_name.to_lowercase();
        let mut entries = Vec::new();
        for file in settings.known_hosts.iter().filter(|file| file.exists()) {
            let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            for (index, line) in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().enumerate() {
                let mut words = line.split_whitespace().peekable();
                let revoked = words.next_if_eq(&"@revoked").is_some();
                // A revoked key is refused whichever host it is listed for.
                if let (Some(patterns), Some(algorithm), Some(key)) = (words.next(), words.next(), words.next())
                    && !patterns.starts_with(['#', '@'])
                    && (revoked || names_host(patterns, &name))
                    && let Ok(key) = BASE64_STANDARD.decode(key)
                {
                    entries.push(Entry {
                        place: (file.clone(), index + 1),
                        revoked,
                        algorithm: algorithm.to_owned(),
                        key,
                    });
                }
            }
        }
        Ok(Self(entries))
    }

    /// Host key algorithms, those on file first: a known host that offered another would look changed.
    pub fn preferred_algorithms(&self) -> String {
        let mut algorithms = [
            "ssh-ed25519",
            "ecdsa-sha2-nistp256",
            "ecdsa-sha2-nistp384",
            "ecdsa-sha2-nistp521",
            "rsa-sha2-512",
            "rsa-sha2-256",
        ];
        let key_type = |algorithm: &'static str| if algorithm.starts_with("rsa") { "ssh-rsa" } else { algorithm };
        algorithms.sort_by_key(|algorithm| {
            !self.0.iter().any(|entry| !entry.revoked && entry.algorithm == key_type(algorithm))
        });
        algorithms.join(",")
    }

    /// Refuses a host key that these files do not vouch for.
    pub fn verify(&self, settings: &SshSettings, key: &[u8]) -> Result<()> {
        let name = &settings.key_name;
        let fingerprint = format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest::digest(&digest::SHA256, key)));
        let place = |entry: &Entry| format!("{}:{}", entry.place.0.display(), entry.place.1);
        if let Some(entry) = self.0.iter().find(|entry| entry.revoked && entry.key == key) {
            bail!(
                "the host key of {name} ({fingerprint}) is revoked at {}; have the host's key replaced",
                place(entry)
            );
        }
        if self.0.iter().any(|entry| entry.key == key) {
            return Ok(());
        }
        if let Some(entry) = self.0.iter().find(|entry| !entry.revoked) {
            bail!(
                "the host key of {name} has changed: it offers {fingerprint}, not the key at {}. If the host was reinstalled, \
                 run `ssh-keygen -R {} -f {}` and add the new key",
                place(entry),
                shell_word(name),
                shell_word(&entry.place.0.to_string_lossy())
            );
        }
        let file = settings.known_hosts.first().context("no known_hosts file is set")?;
        let line = format!("{name} {} {}", algorithm_of(key), BASE64_STANDARD.encode(key));
        if !settings.pin_on_first_use {
            bail!(
                "the host key of {name} is unknown: it offers {fingerprint}. If that is the right fingerprint, add it to known_hosts:\n  echo {} >> {}",
                shell_word(&line),
                shell_word(&file.to_string_lossy())
            );
        }
        file.parent().map(std::fs::create_dir_all).transpose()?;
        let pins = std::fs::File::options().create(true).append(true).open(file);
        pins.and_then(|mut pins| pins.write_all(format!("{line}\n").as_bytes()))
            .with_context(|| format!("cannot pin a key in {}", file.display()))
    }
}

/// A key blob begins with its algorithm's name, after a four-byte length.
fn algorithm_of(key: &[u8]) -> String {
    let name = key.get(3).and_then(|length| key.get(4..4 + usize::from(*length))).unwrap_or_default();
    name.escape_ascii().to_string()
}

#[cfg(test)]
mod tests {
    use super::names_host;

    #[rstest::rstest]
    #[case("a,*.lab", "b.lab", true)]
    #[case("*.lab,!b.lab", "b.lab", false)]
    #[case("[b.lab]:2222", "b.lab", false)]
    #[case("[B.lab]:2222", "[b.lab]:2222", true)]
    fn host_patterns(#[case] patterns: &str, #[case] name: &str, #[case] fits: bool) {
        assert_eq!(names_host(patterns, name), fits);
    }
}
