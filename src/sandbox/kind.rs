//! A kind cluster, with a kubeconfig file of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::control_plane::private_folder;
use super::process::{Tethered, output_of};
use crate::text::random_token;

/// What a kind cluster is to be like.
#[derive(Clone, Debug, Default)]
pub struct KindOptions {
    /// A cluster of this name is reused if it exists, and is then kept.
    pub name: Option<String>,
    /// The node image, if not kind's stock one.
    pub image: Option<String>,
    /// A configuration file of kind's.
    pub config: Option<PathBuf>,
    /// Whether the cluster stays afterwards.
    pub keep: bool,
}

/// A kind cluster. One that it has created goes with it, unless it is to be kept.
pub struct KindCluster {
    _deletion: Option<Tethered>,
    _cleanup: Tethered,
    name: String,
    pub kubeconfig: PathBuf,
}

impl KindCluster {
    /// Creates it, or finds the one of that name.
    pub fn start(options: &KindOptions) -> Result<Self> {
        let (folder, cleanup) = private_folder()?;
        let kubeconfig = folder.join("kubeconfig");
        let name = options.name.clone().unwrap_or_else(|| format!("operator-e2e-{}", &random_token()[..6]));
        let kind = |arguments: &[&str]| {
            let mut command = Command::new("kind");
            command.args(arguments).args(["--name", &name, "--kubeconfig"]).arg(&kubeconfig);
            command
        };
        let mut deletion = None;
        if output_of(Command::new("kind").args(["get", "clusters"]))?.lines().any(|existing| existing == name) {
            output_of(&mut kind(&["export", "kubeconfig"]))?;
        } else {
            if options.keep {
                eprintln!(
                    "the kind cluster stays; reuse it with --kind-name {name}, or remove it with `kind delete cluster --name {name}`"
                );
            } else {
                deletion = Some(Tethered::afterwards(
                    r#"kind delete cluster --name "$1" --kubeconfig "$2""#,
                    &[name.as_ref(), kubeconfig.as_os_str()],
                )?);
            }
            let mut create = kind(&["create", "cluster", "--wait", "5m"]);
            create.args(options.image.iter().flat_map(|image| ["--image", image]));
            output_of(create.args(options.config.iter().flat_map(|config| ["--config".as_ref(), config.as_os_str()])))?;
        }
        Ok(Self { _deletion: deletion, _cleanup: cleanup, name, kubeconfig })
    }

    /// Gives the nodes those of `images` that this machine's Docker has. They pull the others.
    pub fn load<'a>(&self, images: impl Iterator<Item = &'a str>) -> Result<()> {
        let is_here = |image: &&str| output_of(Command::new("docker").args(["image", "inspect", "--", image])).is_ok();
        for image in std::collections::BTreeSet::from_iter(images).into_iter().filter(is_here) {
            output_of(Command::new("kind").args(["load", "docker-image", "--name", &self.name, "--", image]))?;
        }
        Ok(())
    }
}
