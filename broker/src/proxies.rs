//! Gives each command that may reach a host a proxy of its own. It ends with the command's supervisor.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use bulkhead_protocol::hosts::{Permit, Upstream};
use bulkhead_protocol::policy::Network;
use bulkhead_protocol::wire::Link;

use crate::Server;
use crate::gate::Admitted;
use crate::pool::Worker;

impl Server {
    /// Adds the link to the proxy to `fds`, which are for the supervisor. With no host, there is no proxy.
    pub(crate) fn start_proxy(
        &mut self,
        _: &Admitted,
        network: Network,
        fds: &mut Vec<OwnedFd>,
    ) -> Result<Option<Worker>> {
        if network.allow.is_empty() {
            return Ok(None);
        }
        self.pool.prepare_profile("proxy", true, &mut self.children)?;
        let ((proxy, _), (supervisors_end, proxys_end)) = (self.pool.take("proxy")?, Link::pair()?);
        // Opened afresh for each command, since a change of network replaces them.
        let open = |path| File::open(path).or_else(|_| File::open("/dev/null"));
        let (hosts, settings) = (open("/etc/hosts")?, open("/etc/resolv.conf")?);
        let permit = Permit { network, upstream: upstream() };
        proxy.link.try_send(&permit, &[proxys_end.as_fd(), hosts.as_fd(), settings.as_fd()])?;
        fds.push(supervisors_end.into());
        Ok(Some(proxy))
    }
}

fn upstream() -> Upstream {
    let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let variable = |name: &str| set(name).or_else(|| set(&name.to_uppercase())).unwrap_or_default();
    let [http, https, all, no] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"].map(variable);
    Upstream { http, https, all, no }
}
