//! Gets the pinned control-plane programs, once for each user.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::process::output_of;
use crate::access::files::user_folder;
use crate::access::http::{Trust, agent};
use crate::access::proxy::agent_proxy;
use crate::text::sha256;

/// The programs of a control plane.
pub const NAMES: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];
const KUBERNETES: &str = "1.34.3";
/// conda-forge has no newer etcd. It serves the plain list-then-watch that the watch_pool uses.
const CONDA_ETCD: &str = "3.4.16";
const RELEASED_ETCD: &str = "3.5.16";

/// Where the two projects publish their releases.
pub struct Releases {
    /// The base URL of Kubernetes' programs.
    pub kubernetes: String,
    /// That of etcd's.
    pub etcd: String,
}

fn is_complete(folder: &Path) -> bool {
    NAMES.iter().all(|name| folder.join(name).is_file())
}

/// The folder that holds the programs.
pub fn folder() -> Result<PathBuf> {
    if let Some(given) = std::env::var_os("E2E_PROGRAMS").filter(|given| !given.is_empty()) {
        ensure!(
            is_complete(given.as_ref()),
            "E2E_PROGRAMS names {}, which does not hold all of {}",
            given.display(),
            NAMES.join(", ")
        );
        return Ok(std::path::absolute(given)?);
    }
    let cache = std::path::absolute(user_folder("XDG_CACHE_HOME", ".cache"))?;
    let programs = cache.join(format!("kubernetes-{KUBERNETES}"));
    fs::create_dir_all(&cache).with_context(|| {
        format!("cannot create {}; set XDG_CACHE_HOME to a folder that you can write to", cache.display())
    })?;
    let turn = File::create(cache.join("lock"))?;
    turn.lock()?;
    if !is_complete(&programs) {
        eprintln!("getting etcd and Kubernetes {KUBERNETES} into {}; this happens once", programs.display());
        let staging = cache.join("staging");
        for leftover in [&staging, &programs].into_iter().filter(|folder| folder.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        fs::create_dir_all(staging.join("bin"))?;
        let official = Releases {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
        };
        let has_micromamba = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join("micromamba").is_file());
        let installed =
            if has_micromamba { from_conda_forge(&staging) } else { from_releases(&official, &staging.join("bin")) };
        installed.context("cannot get the control-plane programs; E2E_PROGRAMS can name a folder that has them")?;
        fs::rename(staging.join("bin"), &programs)?;
        fs::remove_dir_all(staging)?;
    }
    Ok(programs)
}

fn from_conda_forge(staging: &Path) -> Result<()> {
    let mut command = Command::new("micromamba");
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--root-prefix"])
        .arg(staging.join("root"));
    output_of(
        command
            .arg("--prefix")
            .arg(staging.join("env"))
            .arg(format!("kubernetes-server={KUBERNETES}"))
            .arg(format!("etcd={CONDA_ETCD}")),
    )?;
    NAMES.iter().try_for_each(|name| {
        Ok(fs::copy(staging.join("env/bin").join(name), staging.join("bin").join(name)).map(drop)?)
    })
}

/// Downloads the programs into `folder`, each checked against the checksum that its project publishes.
pub fn from_releases(releases: &Releases, folder: &Path) -> Result<()> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => bail!("there are no releases for {other}"),
    };
    let save = |name: &str, content: &mut dyn Read| -> Result<()> {
        std::io::copy(content, &mut File::create(folder.join(name))?)?;
        Ok(fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?)
    };
    for name in &NAMES[1..] {
        let url = format!("{}/v{KUBERNETES}/bin/linux/{architecture}/{name}", releases.kubernetes);
        save(name, &mut verified(&url, &String::from_utf8(download(&format!("{url}.sha256"))?)?)?.as_slice())?;
    }
    let base = format!("{}/v{RELEASED_ETCD}", releases.etcd);
    let archive = format!("etcd-v{RELEASED_ETCD}-linux-{architecture}.tar.gz");
    let sums = String::from_utf8(download(&format!("{base}/SHA256SUMS"))?)?;
    let packed =
        verified(&format!("{base}/{archive}"), sums.lines().find(|line| line.ends_with(&archive)).unwrap_or_default())?;
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(packed.as_slice())).entries()? {
        let mut entry = entry?;
        if entry.path()?.ends_with("etcd") {
            return save("etcd", &mut entry);
        }
    }
    bail!("{archive} holds no etcd")
}

fn verified(url: &str, checksum_line: &str) -> Result<Vec<u8>> {
    let content = download(url)?;
    ensure!(
        checksum_line.split_whitespace().next() == Some(&sha256(&content)),
        "{url} does not match its published checksum"
    );
    Ok(content)
}

fn download(url: &str) -> Result<Vec<u8>> {
    let mut response = agent(&Trust::System, agent_proxy(url)?, Duration::from_secs(1800))?
        .get(url)
        .call()
        .with_context(|| format!("cannot download {url}"))?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    Ok(response.body_mut().with_config().limit(1 << 30).read_to_vec()?)
}
