//! A command's environment: the profile's, then `exec.env`, then the call's own.

use std::collections::BTreeMap;

use bulkhead_protocol::limits::PROXY_PORT;
use bulkhead_protocol::policy::Policy;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use bulkhead_sandbox::Environment;

use crate::program::DEFAULT_PATH;

pub fn build(
    profile: &Environment,
    policy: &Policy,
    passed: Vec<(String, String)>,
    asked: Option<&BTreeMap<String, String>>,
) -> Result<Vec<(String, String)>, Failure> {
    let mut env = BTreeMap::from([("PATH".into(), DEFAULT_PATH.into()), ("LANG".into(), "C.UTF-8".into())]);
    env.extend(policy.exec.variables.clone().into_iter().filter(|(name, _)| profile.keeps(name)));
    for (name, value) in &profile.set {
        let value = value.replace("$scratch", &policy.places.scratch.to_string_lossy());
        env.insert(name.clone(), value.replace("$private_home", &policy.places.private_home.to_string_lossy()));
    }
    for (name, path) in &profile.paths {
        let present = profile.expand(path, policy).into_iter().flatten().find(|path| path.exists());
        env.extend(present.map(|path| (name.clone(), path.to_string_lossy().into_owned())));
    }
    env.extend(passed);
    if !policy.network.allow.is_empty() {
        point_at_proxy(&mut env);
    }
    for (name, value) in asked.into_iter().flatten() {
        let refuse =
            |why| Err(Code::InvalidArguments.because(format!("`env` cannot set {}: {why}", quote(clip(name, 100)))));
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return refuse("a name holds no `=`, and neither name nor value a NUL");
        }
        if name == "PATH" || name == "GCONV_PATH" || name.starts_with("LD_") {
            return refuse("it would change which code the allowed program is; leave it out, or set it inside `cmd`");
        }
        env.insert(name.clone(), value.clone());
    }
    Ok(env.into_iter().collect())
}

fn point_at_proxy(env: &mut BTreeMap<String, String>) {
    let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
    for (name, value) in [("http_proxy", &proxy[..]), ("https_proxy", &proxy), ("no_proxy", "localhost,127.0.0.1,::1")]
    {
        env.extend([name.into(), name.to_uppercase()].map(|name| (name, value.into())));
    }
    // Yarn, Node's own clients, Java and Maven each need telling in their own way.
    env.extend(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name.into(), proxy.clone())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    let java = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    for scheme in ["http", "https"] {
        java.push_str(&format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"));
    }
    java.push_str(" -Daether.connector.http.useSystemProperties=true");
}
