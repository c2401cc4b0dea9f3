//! The system's ceiling: a configuration file of root's that no user's setting can raise.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bulkhead_protocol::Capability;
use bulkhead_protocol::policy::expand_home;

use super::file::{self, FullPath, Layer, cover};
use super::roots::real;

pub const CEILING: &str = "/etc/bulkhead/config.toml";

pub fn read() -> Result<Option<Layer>> {
    let Some(ceiling) = file::read(CEILING.as_ref())? else { return Ok(None) };
    for path in Path::new(CEILING).ancestors().take(2) {
        let found = path.metadata()?;
        ensure!(
            found.uid() == 0 && found.mode() & 0o022 == 0,
            "{path:?} must belong to root, and be writable by nobody else"
        );
    }
    ensure!(
        ceiling.workspace.is_empty(),
        "the ceiling {CEILING} holds for every workspace, so it takes no workspace table"
    );
    Ok(Some(ceiling))
}

/// A key that the ceiling leaves out sets no limit, and the ceiling grants nothing by itself.
pub fn lower(layer: &mut Layer, ceiling: &Layer, home: &Path) {
    fn within<T>(wanted: &mut Option<Vec<T>>, most: &Option<Vec<T>>, covers: impl Fn(&T, &T) -> bool) {
        if let (Some(wanted), Some(most)) = (wanted, most) {
            wanted.retain(|item| most.iter().any(|limit| covers(limit, item)));
        }
    }
    let any = String::from("*");
    if ceiling.exec.allow.is_some() && layer.exec.allow.as_ref().is_some_and(|allow| allow.contains(&any)) {
        layer.exec.allow = ceiling.exec.allow.clone();
    }
    let place = |path: &FullPath| real(&expand_home(&path.0, home));
    within(&mut layer.enable, &ceiling.enable, Capability::eq);
    within(&mut layer.unprotect, &ceiling.unprotect, |limit, glob| limit == glob);
    within(&mut layer.exec.allow, &ceiling.exec.allow, |limit, name| *limit == any || limit == name);
    within(&mut layer.exec.read, &ceiling.exec.read, |limit, path| place(path).starts_with(place(limit)));
    within(&mut layer.exec.env, &ceiling.exec.env, String::eq);
    within(&mut layer.network.allow, &ceiling.network.allow, |limit, host| limit.0.covers(&host.0));
    within(&mut layer.network.local_ports, &ceiling.network.local_ports, PartialEq::eq);
    // Otherwise a user could lift what the ceiling protects.
    if !ceiling.protect.is_empty() && ceiling.unprotect.is_none() {
        layer.unprotect = None;
    }
    layer.disable.extend(&ceiling.disable);
    layer.deny.extend(ceiling.deny.iter().cloned());
    layer.protect.extend(ceiling.protect.iter().cloned());
    cover(&mut layer.exec.kill_any, ceiling.exec.kill_any.filter(|allowed| !allowed));
    cover(&mut layer.audit.arguments, ceiling.audit.arguments);
    cover(&mut layer.audit.keep_days, ceiling.audit.keep_days);
    cover(&mut layer.audit.keep_mb, ceiling.audit.keep_mb);
}
