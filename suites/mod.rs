//! The built-in suites: every case file in these folders, and the Rust cases listed here.

#[path = "contract/conditions.rs"]
mod conditions;
#[path = "ingress/quiet_on_reboot.rs"]
mod quiet_on_reboot;
#[path = "hosts/rolling_reboot.rs"]
mod rolling_reboot;
#[path = "machine-api/upgrade.rs"]
mod upgrade;

use include_dir::{Dir, include_dir};

use crate::case::parse_cases;
use crate::engine::Case;
use crate::parse::InputError;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/suites");

pub fn scripted() -> Result<Vec<Case>, InputError> {
    Ok(vec![
        Case::scripted(conditions::meta(), |cx| Box::pin(conditions::run(cx)))?,
        Case::scripted(upgrade::meta(), |cx| Box::pin(upgrade::run(cx)))?,
        Case::scripted(quiet_on_reboot::meta(), |cx| Box::pin(quiet_on_reboot::run(cx)))?,
        Case::scripted(rolling_reboot::of_workers(), |cx| Box::pin(rolling_reboot::run(cx, false)))?,
        Case::scripted(rolling_reboot::of_control_plane(), |cx| Box::pin(rolling_reboot::run(cx, true)))?,
    ])
}

pub fn built_in() -> Result<Vec<Case>, InputError> {
    let mut cases = scripted()?;
    for file in FILES
        .dirs()
        .flat_map(Dir::files)
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml"))
    {
        let no_manifests = |_: &str| Err("a built-in case holds its manifests inline".to_owned());
        let parsed = parse_cases(
            &format!("suites/{}", file.path().display()),
            file.contents_utf8().unwrap_or_default(),
            &no_manifests,
        )?;
        cases.extend(parsed.into_iter().map(Case::from));
    }
    cases.sort_by(|one, other| one.meta.place.file.cmp(&other.meta.place.file));
    Ok(cases)
}
