//! Embeds every profile and system call group, so that none is read from disk at run time.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    for folder in ["profiles", "syscalls"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            names.extend(entry?.file_name().to_string_lossy().strip_suffix(".toml").map(String::from));
        }
        names.sort();
        let row = |name| {
            format!(r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{folder}/{name}.toml"))),"#)
        };
        fs::write(
            Path::new(&out).join(format!("{folder}.rs")),
            format!("&[{}]", names.iter().map(row).collect::<String>()),
        )?;
    }
    Ok(())
}
