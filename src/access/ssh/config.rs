//! What an SSH destination means once the user's OpenSSH configuration has had its say.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail};

use crate::access::files::{home, resolve};

/// A host as the user named it.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// A name, an address or an alias of ssh_config.
    pub host: String,
    /// The user, if not ssh_config's.
    pub user: Option<String>,
    /// The port, if not ssh_config's.
    pub port: Option<u16>,
    /// A private key to try.
    pub identity: Option<PathBuf>,
    /// A known_hosts file in place of the usual ones.
    pub known_hosts: Option<PathBuf>,
    /// The hosts to go through, nearest first.
    pub jump: Vec<Destination>,
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = || format!("`{text}` is not [USER@]HOST[:PORT]");
        let bare = text.strip_prefix("ssh://").unwrap_or(text);
        let (user, place) = bare.rsplit_once('@').map_or((None, bare), |(user, place)| (Some(user), place));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| unreadable())?))
            }
            _ => (place, None),
        };
        let host = host.trim_matches(['[', ']']);
        let is_plain = |word: &str, more: &str| {
            !word.is_empty() && !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || more.contains(c))
        };
        if user.is_some_and(|user| user.contains(':')) {
            return Err("a password does not go into the destination; set E2E_SSH_PASSWORD".into());
        }
        if !is_plain(host, "-._:%") || user.is_some_and(|user| !is_plain(user, "-._@")) {
            return Err(unreadable());
        }
        Ok(Self { host: host.to_owned(), user: user.map(str::to_owned), port, ..Self::default() })
    }
}

/// Everything needed to log in to one host.
#[derive(Clone, Debug)]
pub struct SshSettings {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub identities: Vec<PathBuf>,
    /// `None` for no agent; an empty path for the one that `SSH_AUTH_SOCK` names.
    pub agent: Option<PathBuf>,
    pub identities_only: bool,
    pub known_hosts: Vec<PathBuf>,
    /// The name that known_hosts lists the host under.
    pub key_name: String,
    /// Whether an unknown key is added to the first known_hosts file.
    pub pin_on_first_use: bool,
    pub jump: Vec<Destination>,
    pub proxy_command: Option<String>,
}

impl SshSettings {
    /// Fills in what ssh_config says about `destination`.
    pub async fn resolve(destination: &Destination) -> Result<Self> {
        let dump = openssh_settings(destination, &home().join(".ssh/config"), Path::new(SYSTEM_CONFIG)).await?;
        let all = |key: &'static str| {
            dump.lines()
                .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
                .filter(|value| *value != "none")
        };
        let one = |key| all(key).next();
        let host = one("hostname").unwrap_or(&destination.host).to_owned();
        let port = destination.port.or(one("port").and_then(|port| port.parse().ok())).unwrap_or(22);
        let Some(user) = destination.user.clone().or(one("user").map(str::to_owned)).or(std::env::var("USER").ok())
        else {
            bail!("no user is known for {host}; write USER@{host}");
        };
        let expand = |text: &str| {
            let tokens = [
                ("%h", host.clone()),
                ("%n", destination.host.clone()),
                ("%p", port.to_string()),
                ("%r", user.clone()),
                ("%d", home().display().to_string()),
            ];
            text.split("%%")
                .map(|part| tokens.iter().fold(part.to_owned(), |part, (token, value)| part.replace(token, value)))
                .collect::<Vec<_>>()
                .join("%")
        };
        let path = |text: &str| resolve(Path::new(""), &expand(text));
        let identities = match &destination.identity {
            Some(identity) => vec![identity.clone()],
            None if dump.is_empty() => {
                ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| home().join(".ssh").join(name)).into()
            }
            None => all("identityfile").map(path).collect(),
        };
        let listed =
            all("userknownhostsfile").chain(all("globalknownhostsfile")).flat_map(str::split_whitespace).map(path);
        let known_hosts = match &destination.known_hosts {
            Some(file) => vec![file.clone()],
            None => [home().join(".ssh/known_hosts")].into_iter().chain(listed).collect(),
        };
        let configured_jump = one("proxyjump").into_iter().flat_map(|hops| hops.split(',')).map(str::parse);
        let jump = match destination.jump.as_slice() {
            [] => configured_jump.collect::<Result<_, String>>().map_err(anyhow::Error::msg)?,
            hops => hops.to_vec(),
        };
        let agent = match dump.lines().find_map(|line| line.strip_prefix("identityagent ")) {
            Some("none") => None,
            Some(socket) if socket != "SSH_AUTH_SOCK" => Some(path(socket)),
            _ => Some(PathBuf::new()),
        };
        Ok(Self {
            key_name: one("hostkeyalias").map(str::to_owned).unwrap_or(if port == 22 {
                host.clone()
            } else {
                format!("[{host}]:{port}")
            }),
            proxy_command: one("proxycommand").map(expand),
            identities_only: one("identitiesonly") == Some("yes"),
            pin_on_first_use: false,
            host,
            port,
            user,
            identities,
            agent,
            known_hosts,
            jump,
        })
    }
}

const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

/// What `ssh -G` prints: OpenSSH is the only complete reader of its own configuration.
async fn openssh_settings(destination: &Destination, config: &Path, system_config: &Path) -> Result<String> {
    let mut command = tokio::process::Command::new("ssh");
    command.arg("-G").stdin(std::process::Stdio::null());
    // By itself ssh does not go by HOME, and with `-F` it reads no other file.
    let both = tempfile::NamedTempFile::new().ok().filter(|_| config.exists());
    if let Some(both) = &both {
        std::fs::write(both, format!("Include \"{}\"\nInclude \"{}\"\n", config.display(), system_config.display()))?;
        command.arg("-F").arg(both.path());
    }
    command.args(destination.user.iter().flat_map(|user| ["-l".to_owned(), user.clone()]));
    command.args(destination.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    match command.args(["--", &destination.host]).output().await {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        // A CI pod may have no OpenSSH, or a UID that it refuses to run as. Without a configuration nothing is lost.
        _ if !config.exists() => Ok(String::new()),
        Ok(output) => {
            bail!("`ssh -G` cannot read {}: {}", config.display(), String::from_utf8_lossy(&output.stderr).trim())
        }
        Err(error) => bail!("reading {} needs OpenSSH's `ssh` on PATH: {error}", config.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("kni@host:2222", "host", Some(2222))]
    #[case("kni@[fd00::1]:2222", "fd00::1", Some(2222))]
    #[case("kni@fd00::1", "fd00::1", None)]
    #[case("kni@[fd00::1]", "fd00::1", None)]
    fn destinations(#[case] destination: Destination, #[case] host: &str, #[case] port: Option<u16>) {
        assert_eq!(
            (destination.user.as_deref(), destination.host.as_str(), destination.port),
            (Some("kni"), host, port)
        );
    }

    #[tokio::test]
    async fn the_systems_settings_fill_in_what_the_users_leave_open() {
        let folder = tempfile::tempdir().unwrap();
        let [own, system] = ["own", "system"].map(|name| folder.path().join(name));
        std::fs::write(&own, "Host lab\n  User kni\nHost other\n  Port 1\n").unwrap();
        std::fs::write(&system, "Host lab\n  User root\n  Port 2222\n").unwrap();
        let settings = openssh_settings(&"lab".parse().unwrap(), &own, &system).await.unwrap();
        assert!(settings.contains("user kni\n") && settings.contains("port 2222\n"), "{settings}");
    }

    #[rstest::rstest]
    fn nonsense_is_refused(#[values("", "-oProxyCommand=x", "a b", "host:port", "kni:pw@host")] text: &str) {
        assert!(text.parse::<Destination>().is_err());
    }
}
