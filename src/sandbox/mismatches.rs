//! Programs and manifests that do not fit together. A run would then pass on a stand-in, in a real operator's name.

use anyhow::{Result, bail, ensure};

use super::manifests::Manifest;
use super::operators::COMPONENTS;
use super::options::SandboxOptions;
use crate::object::{name, text_at};
use crate::text::{name_some, suggestion};

fn container_names(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.containers().map(|container| text_at(container, "/name"))
}

impl SandboxOptions {
    /// Refuses what would leave a stand-in, or nothing, where the user means a real operator to run.
    pub fn check(&self) -> Result<()> {
        if self.kind.is_some() {
            let is_local_only = !self.programs.is_empty() || !self.never_ready.is_empty();
            ensure!(!is_local_only, "--program and --never-ready cannot go with --kind, where the real images run");
            return Ok(());
        }
        self.programs.iter().try_for_each(|program| self.check_container(&program.container))?;
        let Some(idle) = self.operator_without_a_program() else { return Ok(()) };
        let containers = name_some(&Vec::from_iter(container_names(idle)));
        let operator = name(&idle.object);
        let cause = format!("nothing would run as {operator}; give --program CONTAINER=FILE for one of {containers}");
        Err(idle.place.error(cause).into())
    }

    /// A container that no manifest has may be an operand's, whose pods are yet to be made.
    fn check_container(&self, wanted: &str) -> Result<()> {
        let installed = || self.manifests.iter().flat_map(container_names);
        if installed().any(|container| container == wanted) {
            return Ok(());
        }
        let hint = suggestion(wanted, installed().filter(|container| self.program_for(container).is_none()));
        ensure!(hint.is_empty(), "no manifest has a container `{wanted}`{hint}");
        if COMPONENTS.iter().any(|component| [component.name, component.deployment].contains(&wanted)) {
            bail!("no manifest has a container `{wanted}`; give the operator's own manifests with --install");
        }
        Ok(())
    }

    fn operator_without_a_program(&self) -> Option<&Manifest> {
        let is_idle = |manifest: &&Manifest| container_names(manifest).all(|one| self.program_for(one).is_none());
        let is_of_a_stand_in = |manifest: &&Manifest| COMPONENTS.iter().any(|one| one.is_replaced_by(manifest));
        let mut replacing = self.manifests.iter().filter(|one| one.is("Deployment")).filter(is_of_a_stand_in);
        let of_the_release = || self.manifests.iter().filter(|one| one.is("Deployment") && one.is_of_the_release);
        // Any of a release's Deployments may be the one that writes its ClusterOperator.
        let are_all_idle = of_the_release().all(|manifest| is_idle(&manifest));
        replacing.find(is_idle).or(of_the_release().next().filter(|_| are_all_idle))
    }
}
