//! The built-in cases that are written in Rust. They use only the public API, as anyone's would.

#[path = "contract/conditions.rs"]
mod conditions;
#[path = "hosts/nodes.rs"]
mod nodes;
#[path = "ingress/quiet_on_reboot.rs"]
mod quiet_on_reboot;
#[path = "hosts/rolling_reboot.rs"]
mod rolling_reboot;
#[path = "machine-api/upgrade.rs"]
mod upgrade;

use crate::RustCase;

/// All of them.
pub fn in_rust() -> Vec<RustCase> {
    vec![
        RustCase::new(conditions::meta(), conditions::run),
        RustCase::new(upgrade::meta(), upgrade::run),
        RustCase::new(quiet_on_reboot::meta(), quiet_on_reboot::run),
        RustCase::new(rolling_reboot::of_workers(), async |cx| rolling_reboot::run(cx, false).await),
        RustCase::new(rolling_reboot::of_control_plane(), async |cx| rolling_reboot::run(cx, true).await),
    ]
}
