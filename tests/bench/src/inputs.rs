//! The workspaces that rows run in. Each is made once, by a script, in the cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::programs::{cache, sh};

pub struct Input {
    name: &'static str,
    /// Its script finds these in `../NAME`.
    needs: &'static [&'static Input],
    script: &'static str,
}

impl Input {
    pub fn path(&self) -> PathBuf {
        cache().join("inputs").join(self.name)
    }

    /// Makes it, unless this very script has already.
    pub fn prepare(&self) -> Result<()> {
        let mut digest = DefaultHasher::new();
        self.script.hash(&mut digest);
        let (stamp, digest) = (self.path().with_extension("made"), digest.finish().to_string());
        if self.path().exists() && std::fs::read_to_string(&stamp).is_ok_and(|made| made == digest) {
            return Ok(());
        }
        self.needs.iter().try_for_each(|needed| needed.prepare())?;
        eprintln!("Preparing the input `{}`, once", self.name);
        let (name, script) = (self.name, self.script);
        sh(&format!("cd \"$cache/inputs\"; rm -rf {name} {name}.made; mkdir {name}; cd {name}\n{script}\nsync -f ."))
            .with_context(|| format!("cannot prepare the input `{name}`"))?;
        Ok(std::fs::write(stamp, digest)?)
    }
}

/// Debian's kernel source: some 80,000 files and 1.3 GB.
pub static LINUX: Input = Input {
    name: "linux",
    needs: &[],
    script: r#"
        apt-get download -qq "$(apt-cache depends linux-source | grep -om1 'linux-source-[0-9.]*')"
        dpkg-deb --extract linux-source-*.deb package
        tar -xf package/usr/src/linux-source-*.tar.* --no-same-owner --strip-components=1
        rm -r package linux-source-*.deb
    "#,
};

/// Some 7,000 files and 70 MB of the kernel: as a git repository, a plain tree and an archive.
pub static REPOSITORY: Input = Input {
    name: "repository",
    needs: &[&LINUX],
    script: "
        tar -cf tree.tar -C ../linux arch/mips fs include/linux kernel
        for copy in plain git; do mkdir $copy; tar -xf tree.tar -C $copy; done
        cd git
        git init -q
        git add --force .
        git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c commit.gpgSign=false commit -qm Start
        git gc -q
    ",
};

/// Four kernels, as hard links: over 300,000 files.
pub static HUGE: Input =
    Input { name: "huge", needs: &[&LINUX], script: "for copy in 1 2 3 4; do cp -al ../linux $copy; done" };

/// C source cut to exact sizes, each file with one `@first@` to edit; and Chinese prose.
pub static TEXTS: Input = Input {
    name: "texts",
    needs: &[&LINUX],
    script: r#"
        find ../linux/{fs,net} -name '*.c' | sort | xargs cat | tr -cd '\t\n -~' >all
        for size in 4 20 200 1024 10240 51200; do
            { echo @first@; head -c $((size * 1024 - 9)) all; echo; } >$size.txt
        done
        for size in 4 20 200; do
            mkdir $size; for n in $(seq 50); do { tail -c $((n * 1000000)) all | head -c $((size * 1024 - 1)); echo; } >$size/$n.txt; done
        done
        setfattr -n user.note -v remember 4.txt
        apt-get download -qq fortunes-zh
        dpkg-deb --extract fortunes-zh_*.deb package
        sed 's/\x1b\[[0-9;]*m//g' package/usr/share/games/fortunes/chinese >chinese.txt
        rm -r all package fortunes-zh_*.deb
    "#,
};

/// What npm installed for the Node peers.
pub static NODE_MODULES: Input = Input { name: "node", needs: &[], script: r#"cp -a "$cache/npm/node_modules" ."# };

/// One folder of 100,000 entries.
pub static FLAT: Input = Input { name: "flat", needs: &[], script: "seq -f 'photo-%06g.jpg' 100000 | xargs touch" };

/// A generated log of 1 GB in ten million lines.
pub static LOG: Input = Input {
    name: "log",
    needs: &[],
    script: r#"
        awk 'BEGIN { for (n = 1; n <= 10000000; n++) printf \
            "2025-03-%02dT%02d:%02d:%02dZ %s request=%08d GET /api/v2/orders/%06d/items status=200 bytes=%05d agent=curl\n",
            1 + n / 400000, n / 3600 % 24, n / 60 % 60, n % 60, n % 99991 ? "INFO" : "PANIC", n, n * 7 % 999983, n % 65521 }' >app.log
    "#,
};

/// A published crate with tests and no dependency to build.
pub static CRATE: Input = Input {
    name: "crate",
    needs: &[],
    script: r#"
        cargo new -q --lib --vcs none fetch
        echo 'semver = "=1.0.26"' >>fetch/Cargo.toml
        (cd fetch && cargo vendor -q --respect-source-config >/dev/null)
        cp -r fetch/vendor/semver/. .
        rm -r fetch
        cargo fetch -q
        cargo test -q --no-run
    "#,
};

/// State folders whose audit logs hold 100, 30,000 and 300,000 real records, half of them of `wait_ms`.
pub static AUDIT: Input = Input {
    name: "audit",
    needs: &[],
    script: r#"
        mkdir ws
        (cd ws; export XDG_STATE_HOME=$OLDPWD/seed; "$bulkhead" call workspace_info; "$bulkhead" call wait_ms ms=1)
        for lines in 100 30000 300000; do
            mkdir -p $lines/bulkhead
            yes "$(grep '"msg":"call"' seed/bulkhead/audit.log)" | head -n $lines |
                split -l 30000 -d --additional-suffix=.000000000Z - "$lines/bulkhead/audit.log.$(date -u +%Y%m%d)T0000"
            mv "$(ls $lines/bulkhead/* | tail -n 1)" $lines/bulkhead/audit.log
        done
    "#,
};

/// Empty. It is the one workspace that has a network and an external server.
pub static CONNECTED: Input = Input { name: "connected", needs: &[], script: "" };
