//! What a user adds to a sandbox: manifests to install, and local programs to run as containers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::files::resolve;
use crate::model::Version;
use crate::parse::{At, Either, Named, Parsed, form, from_text};

/// The options of a sandbox that a lab file can give too.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    /// The release that the cluster is of.
    pub release: Option<Version>,
    /// Files and folders of manifests.
    pub install: Vec<PathBuf>,
    /// A later one replaces an earlier one for the same container.
    pub programs: Vec<Program>,
    /// The names of containers that never become Ready.
    pub never_ready: Vec<String>,
}

/// A local program that runs wherever a pod has a container of a name.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// That name.
    pub container: String,
    /// The program.
    pub file: PathBuf,
    /// They follow the container's own.
    pub args: Vec<String>,
    /// Whether the container's own arguments are left out.
    pub replaces_args: bool,
    /// They replace the container's variables of the same names.
    pub env: BTreeMap<String, String>,
    /// Local files and folders, by the path at which the program sees them.
    pub files: BTreeMap<PathBuf, PathBuf>,
}

impl FromStr for Program {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('=').filter(|(container, file)| !container.is_empty() && !file.is_empty());
        let (container, file) = parts.ok_or(format!("`{text}` is not CONTAINER=FILE"))?;
        Ok(Self { container: container.into(), file: file.into(), ..Self::default() })
    }
}

from_text!(
    Program: {"type": "string", "description": "CONTAINER=FILE"},
    Version: {"type": ["string", "number"]},
);

form! {
    pub(super) struct AdditionsForm {
        /// The OpenShift release that the cluster is of.
        release: Option<Version>,
        /// Files and folders of manifests to apply at the start.
        install: Vec<String>,
        /// By the name of a container, the local program to run as it.
        program: Vec<Either<Program, Named<Either<String, ProgramForm>>>>,
        /// The names of containers that never become Ready.
        never_ready: Vec<String>,
    }
}

form! {
    pub(super) struct ProgramForm {
        /// The program.
        file: String,
        /// More arguments, after the container's own.
        args: Vec<String>,
        /// Whether to leave the container's own arguments out.
        replace_args: Option<bool>,
        /// More variables.
        env: Named<String>,
        /// Local files and folders, by the path at which the program sees them.
        files: Named<String>,
    }
}

fn program(container: String, written: Either<String, ProgramForm>, folder: &Path) -> Parsed<Program> {
    let ProgramForm { file, args, replace_args, env, files } = match written {
        Either::Short(file) => return Ok(Program { container, file: resolve(folder, &file), ..Program::default() }),
        Either::Long(form) => form,
    };
    let place = |(inside, local): (At<String>, String)| {
        if !inside.value.starts_with('/') {
            return Err(inside.place.error("the path at which a program sees a file must begin with `/`"));
        }
        Ok((inside.value.into(), resolve(folder, &local)))
    };
    Ok(Program {
        container,
        file: resolve(folder, &file),
        args,
        replaces_args: replace_args.unwrap_or(false),
        env: env.into_map(),
        files: files.0.into_iter().map(place).collect::<Parsed<_>>()?,
    })
}

impl AdditionsForm {
    /// Its paths count from `folder`.
    pub(super) fn resolve(self, folder: &Path) -> Parsed<Additions> {
        let mut programs = Vec::new();
        for entry in self.program {
            match entry {
                Either::Short(one) => {
                    programs.push(Program { file: resolve(folder, &one.file.to_string_lossy()), ..one })
                }
                Either::Long(Named(entries)) => {
                    for (container, written) in entries {
                        programs.push(program(container.value, written, folder)?);
                    }
                }
            }
        }
        let install = self.install.iter().map(|path| resolve(folder, path)).collect();
        Ok(Additions { release: self.release, install, programs, never_ready: self.never_ready })
    }
}
