//! The system's ceiling: a configuration file of root's that no user's setting can raise.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bulkhead_protocol::Capability;
use bulkhead_protocol::policy::{Root, expand_home};

use super::file::{self, FullPath, Layer, cover};
use super::roots::real;
use super::servers::whole;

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

/// An external server gets no more than a command could. If the ceiling names servers, there are no others.
pub fn lower_servers(layer: &mut Layer, ceiling: &Layer, roots: &[Root], home: &Path) {
    let place = |path: &Path| whole(path, roots.first().map(|root| &*root.path), home).ok().map(|path| real(&path));
    let holds =
        |limit: &Path, path: &Path| place(limit).zip(place(path)).is_some_and(|(limit, path)| path.starts_with(limit));
    let allows = |capability| {
        !ceiling.disable.contains(&capability) && ceiling.enable.as_ref().is_none_or(|most| most.contains(&capability))
    };
    layer.mcp.retain(|name, server| {
        let (exec, program) = (&ceiling.exec, &server.command.0[0]);
        within(&mut server.hosts, &ceiling.network.allow, |limit, host| limit.0.covers(&host.0));
        within(&mut server.local_ports, &ceiling.network.local_ports, PartialEq::eq);
        server.env.0.retain(|name, value| value.is_some() || exec.env.as_ref().is_none_or(|most| most.contains(name)));
        if let Some(most) = &exec.read {
            let limits: Vec<_> = most.iter().map(|limit| &limit.0).chain(roots.iter().map(|root| &root.path)).collect();
            for paths in [&mut server.read, &mut server.write] {
                paths.retain(|path| limits.iter().any(|limit| holds(limit, &path.0)));
            }
        }
        server.write.retain(|_| allows(Capability::Write) && allows(Capability::Delete));
        let may_start =
            exec.allow.as_ref().is_none_or(|most| most.iter().any(|limit| limit == "*" || limit == program));
        let Some(most) = ceiling.mcp.get(name) else { return may_start && ceiling.mcp.is_empty() };
        server.read.retain(|path| most.read.iter().chain(&most.write).any(|limit| holds(&limit.0, &path.0)));
        server.write.retain(|path| most.write.iter().any(|limit| holds(&limit.0, &path.0)));
        within(&mut server.hosts, &most.hosts.clone().or(Some(Vec::new())), |limit, host| limit.0.covers(&host.0));
        within(&mut server.local_ports, &most.local_ports.clone().or(Some(Vec::new())), PartialEq::eq);
        server.env.0.retain(|name, _| most.env.0.contains_key(name));
        may_start && server.command == most.command
    });
}

fn within<T>(wanted: &mut Option<Vec<T>>, most: &Option<Vec<T>>, covers: impl Fn(&T, &T) -> bool) {
    if let (Some(wanted), Some(most)) = (wanted, most) {
        wanted.retain(|item| most.iter().any(|limit| covers(limit, item)));
    }
}
