//! The resolver against the kernel, in a fixed tree to which each input adds symlinks.

#![no_main]

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bulkhead_paths::{Boundary, Follow, Place, Stop, own_path};
use bulkhead_protocol::policy::{Policy, Root};
use rustix::fs::{Mode, OFlags};

const ROOTS: [&str; 3] = ["ws", "ws/a/inner", "lib"];
const DENIED: &str = "ws/a/deny";
const FOLDERS: [&str; 8] = ["ws", "ws/a", "ws/a/a", "ws/a/inner", "lib", "ws-other", DENIED, "."];
const LINKS: [&str; 2] = ["l", "m"];
const NAMES: [&str; 14] = ["..", "..", ".", "", "a", "f", "l", "m", "ws", "ws-other", "lib", "inner", "deny", "absent"];

/// scripts/fuzz makes the temporary folder, and removes it.
static TOP: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().canonicalize().unwrap().join(format!("resolver-{}", std::process::id())));

static BOUNDARY: LazyLock<Boundary> = LazyLock::new(|| {
    for folder in FOLDERS.map(|folder| TOP.join(folder)) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("f"), "").unwrap();
    }
    let roots = ROOTS.map(|root| Root { path: TOP.join(root), spelled: TOP.join(root) });
    let fds = roots.iter().map(|root| File::open(&root.path).unwrap().into()).collect();
    Boundary::new(Policy { roots: roots.into(), denied: vec![TOP.join(DENIED)], ..Default::default() }, fds)
});

/// One name for each byte. The first byte also says whether the path is absolute.
fn spell(bytes: &[u8]) -> String {
    let names: Vec<_> = bytes.iter().take(12).map(|byte| NAMES[usize::from(byte & 0x7f) % NAMES.len()]).collect();
    let start = if bytes.first().is_some_and(|byte| *byte >= 0x80) { TOP.to_str().unwrap() } else { "." };
    format!("{start}/{}", names.join("/"))
}

fn is_allowed(path: &Path) -> bool {
    ROOTS.iter().any(|root| path.starts_with(TOP.join(root))) && !path.starts_with(TOP.join(DENIED))
}

fn by_kernel(path: &Path, follow: Follow) -> Option<PathBuf> {
    let flags = if follow == Follow::Yes { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
    fs::read_link(own_path(&rustix::fs::open(path, flags, Mode::empty()).ok()?)).ok()
}

/// Checks that the descriptor is where the place says, and that this is allowed. Returns what is there.
fn sound(place: &Place) -> Option<PathBuf> {
    let (folder, names) = place.nearest();
    let mut real = fs::read_link(own_path(folder)).unwrap();
    real.extend(names);
    assert_eq!(real, place.path());
    assert!(is_allowed(&real), "it reached {real:?}");
    place.stat().is_ok().then_some(real)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let boundary = &*BOUNDARY;
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let Some([mode, asked @ ..]) = lines.next() else { return };
    let (follow, asked) = (if mode & 1 == 0 { Follow::Yes } else { Follow::No }, spell(asked));
    let (mut links, mut spelled) = (Vec::new(), asked.clone());
    for (slot, target) in lines.take(6).filter_map(<[u8]>::split_first) {
        let link = TOP.join(FOLDERS[usize::from(slot >> 1) % FOLDERS.len()]).join(LINKS[usize::from(slot & 1)]);
        links.extend(symlink(spell(target), &link).map(|()| link));
        spelled += &spell(target);
    }

    let path = TOP.join("ws").join(&asked);
    let expected = by_kernel(&path, follow).filter(|real| is_allowed(real));
    // The resolver does not look outside, so there it takes `file/..` and `absent/..` by their names.
    let mut guessed = false;
    let walked = boundary.walk(&path, follow, |outside| {
        guessed |= !outside.is_symlink() && !outside.is_dir();
        fs::read_link(outside).ok()
    });
    let found = walked.as_ref().ok().and_then(sound);
    // After `link/` the kernel follows whatever it was told; the resolver leaves that to its caller.
    let is_comparable = !guessed && (follow == Follow::Yes || !asked.ends_with('/'));
    match walked {
        Err(Stop::Denied(_)) => assert!(spelled.contains("deny")),
        _ if is_comparable => assert_eq!(found, expected, "{asked} in {spelled}"),
        _ => {}
    }
    if let Ok(place) = boundary.resolve(&asked, follow) {
        assert!(!asked.contains("/.."));
        sound(&place);
    }
    links.iter().for_each(|link| fs::remove_file(link).unwrap());
});
