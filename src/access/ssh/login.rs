//! The blocking part of SSH: handshake, host key, authentication.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use socket2::Socket;
use ssh2::{KeyboardInteractivePrompt, MethodType, Prompt, Session};

use super::config::SshSettings;
use super::known_hosts::KnownKeys;
use crate::access::files::secret_from_env;

const CIPHERS: &str =
    "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,aes256-ctr";

/// Checks the host's key, and authenticates.
pub fn log_in(socket: Socket, settings: &SshSettings) -> Result<Session> {
    let known = KnownKeys::load(settings)?;
    let mut session = Session::new()?;
    session.set_tcp_stream(socket);
    session.set_timeout(20_000);
    session.method_pref(MethodType::HostKey, &known.preferred_algorithms())?;
    session.method_pref(MethodType::CryptCs, CIPHERS)?;
    session.method_pref(MethodType::CryptSc, CIPHERS)?;
    session.handshake().with_context(|| {
        format!("the SSH handshake with {} failed; check that sshd listens on port {}", settings.host, settings.port)
    })?;
    known.verify(settings, session.host_key().context("the host offered no key")?.0)?;
    authenticate(&session, settings)?;
    Ok(session)
}

fn authenticate(session: &Session, settings: &SshSettings) -> Result<()> {
    let user = &settings.user;
    let mut tried = Vec::new();
    let passphrase = secret_from_env("E2E_SSH_PASSPHRASE");
    // Files come first: sshd allows only a few attempts, and an agent can hold many keys.
    for file in settings.identities.iter().filter(|file| file.exists()) {
        let certificate = Some(sibling(file, "-cert.pub")).filter(|certificate| certificate.exists());
        let attempt =
            |public| session.userauth_pubkey_file(user, public, file, Some(passphrase.as_deref().unwrap_or_default()));
        match certificate
            .as_deref()
            .map_or_else(|| attempt(None), |certificate| attempt(Some(certificate)).or_else(|_| attempt(None)))
        {
            Ok(()) => return Ok(()),
            Err(error) if error.code() == ssh2::ErrorCode::Session(-18) => tried.push(file.display().to_string()),
            Err(_) => {
                tried.push(format!("{} (not usable; if it has a passphrase, set E2E_SSH_PASSPHRASE)", file.display()))
            }
        }
    }
    match try_agent(session, settings) {
        _ if session.authenticated() => return Ok(()),
        Ok(count) if count > 0 => tried.push(format!("{count} keys of the agent")),
        _ => {}
    }
    if let Some(password) = secret_from_env("E2E_SSH_PASSWORD") {
        if session
            .userauth_password(user, &password)
            .or_else(|_| session.userauth_keyboard_interactive(user, &mut Answer(&password)))
            .is_ok()
        {
            return Ok(());
        }
        tried.push("the password in E2E_SSH_PASSWORD".into());
    }
    if let [only] = settings.identities.as_slice()
        && !only.exists()
    {
        tried.push(format!("{} (no such file)", only.display()));
    }
    let tried =
        if tried.is_empty() { "no key or password was found".into() } else { format!("tried {}", tried.join(", ")) };
    bail!(
        "{} refused the user `{user}`: {tried}. Check the user name; then add your key with ssh-copy-id, or set E2E_SSH_PASSWORD",
        settings.host
    )
}

/// Tries each key of the agent; `userauth_agent` would try only the first. Returns how many were tried.
fn try_agent(session: &Session, settings: &SshSettings) -> Result<usize> {
    let Some(socket) = &settings.agent else { return Ok(0) };
    let mut agent = session.agent()?;
    if !socket.as_os_str().is_empty() {
        agent.set_identity_path(socket)?;
    }
    agent.connect()?;
    agent.list_identities()?;
    let configured: String = settings
        .identities
        .iter()
        .flat_map(|file| [sibling(file, ".pub"), file.clone()])
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .collect();
    let is_configured = |key: &ssh2::PublicKey| configured.contains(&BASE64_STANDARD.encode(key.blob()));
    let mut keys = agent.identities()?;
    keys.retain(|key| !settings.identities_only || is_configured(key));
    keys.sort_by_key(|key| !is_configured(key));
    Ok(keys.iter().position(|key| agent.userauth(&settings.user, key).is_ok()).map_or(keys.len(), |index| index + 1))
}

fn sibling(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

struct Answer<'a>(&'a str);

impl KeyboardInteractivePrompt for Answer<'_> {
    fn prompt<'a>(&mut self, _user: &str, _instructions: &str, prompts: &[Prompt<'a>]) -> Vec<String> {
        prompts.iter().map(|_| self.0.to_owned()).collect()
    }
}
