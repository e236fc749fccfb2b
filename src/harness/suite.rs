//! The cases that a program has in it.

use include_dir::{Dir, include_dir};

use crate::case::parse_cases;
use crate::engine::{Case, RustCase};
use crate::parse::Parsed;
use crate::suites;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/suites");

/// What is selected from when no path is given.
#[derive(Clone, Default)]
pub enum Suite {
    /// This program's own.
    #[default]
    BuiltIn,
    /// Those of a program that uses the library.
    Outside(Vec<RustCase>),
}

impl Suite {
    /// Those that are written in Rust.
    pub fn in_rust(&self) -> Parsed<Vec<Case>> {
        let cases = match self {
            Self::BuiltIn => suites::in_rust(),
            Self::Outside(cases) => cases.clone(),
        };
        cases.into_iter().map(Case::try_from).collect()
    }

    /// All of them, in the order of their files.
    pub fn cases(&self) -> Parsed<Vec<Case>> {
        let mut cases = self.in_rust()?;
        let files = FILES.dirs().flat_map(Dir::files).filter(|_| matches!(self, Self::BuiltIn));
        for file in files.filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml")) {
            let name = format!("suites/{}", file.path().display());
            let no_manifests = |_: &str| Err("a built-in case holds its manifests inline".to_owned());
            let parsed = parse_cases(&name, file.contents_utf8().unwrap_or_default(), &no_manifests)?;
            cases.extend(parsed.into_iter().map(Case::from));
        }
        cases.sort_by(|one, other| one.meta.place.file.cmp(&other.meta.place.file));
        Ok(cases)
    }
}
