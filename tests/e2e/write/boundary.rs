//! No change reaches outside the roots, or a denied path.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;
use crate::harness::{assert_has, assert_lacks};

/// Each way to make or change the file at `path`. The workspace must hold a file `plain`.
pub fn ways_to_write(client: &mut Client, path: &str) -> [Answer; 5] {
    [
        client.put(path, "x"),
        client.append(path, "x"),
        client.edit(path, "x", "y"),
        client.call("fs_xattr_set", json!({ "path": path, "name": "user.x", "value_text": "x" })),
        client.onto("fs_copy", "plain", path),
    ]
}

/// Each way to replace or take away the entry at `path`.
pub fn ways_to_remove(client: &mut Client, path: &str) -> [Answer; 4] {
    [client.onto("fs_move", "plain", path), client.rename(path, "taken"), client.trash(path), client.erase(path)]
}

#[test]
fn nothing_outside_is_changed() {
    let (world, mut client) = after(
        "echo x > plain; mkdir dir; ln -s ../ws-other out; ln -s ../ws-other/secret.txt file; ln -s ../ws-other/new dangling",
    );
    let before = [snapshot(&world.ws), snapshot(&world.outside)];
    let beside = format!("{}/secret.txt", world.outside.display());
    for path in
        [&beside, "../ws-other/secret.txt", "dir/../plain", "out/secret.txt", "out/new/deep", "file", "dangling"]
    {
        let mut answers = Vec::from(ways_to_write(&mut client, path));
        answers.extend([client.copy(path, "copy"), client.call("fs_make_dir", json!({ "path": path }))]);
        if !["file", "dangling"].contains(&path) {
            answers.extend(ways_to_remove(&mut client, path));
        }
        answers.iter().for_each(|answer| drop(answer.failed("outside_workspace")));
    }
    assert_eq!([snapshot(&world.ws), snapshot(&world.outside)], before);
    ways_to_write(&mut client, "dir/new").iter().take(2).for_each(|answer| drop(answer.ok()));
}

#[test]
fn a_folder_swapped_for_a_symlink_leads_nowhere() {
    let (world, mut client) =
        after("mkdir dir .claude; echo x > .claude/secret.txt; ln -s ../ws-other out; ln -s .claude in");
    let before = [snapshot(world.ws.join(".claude")), snapshot(&world.outside)];
    let done = AtomicBool::new(false);
    let answers = std::thread::scope(|threads| {
        threads.spawn(|| {
            for link in ["out", "out", "in", "in"].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                let _ = renameat_with(CWD, world.ws.join("dir"), CWD, world.ws.join(link), RenameFlags::EXCHANGE);
            }
        });
        let answers: Vec<_> =
            (0..150).flat_map(|_| [client.put("dir/secret.txt", "y"), client.erase("dir/secret.txt")]).collect();
        done.store(true, Ordering::Relaxed);
        answers
    });
    assert!(answers.iter().any(Answer::is_error) && !answers.iter().all(Answer::is_error));
    assert_eq!([snapshot(world.ws.join(".claude")), snapshot(&world.outside)], before);
}

#[test]
fn a_denied_path_is_not_changed_copied_or_carried_off() {
    let world = World::new();
    world.configure(r#"deny = ["app/secrets/", "later/key"]"#);
    world.sh("mkdir -p app/secrets src/key; echo x > plain; echo x > app/open; echo hush > app/secrets/key; ln -s app/secrets/key link");
    let mut client = start(&world);
    let before = snapshot(&world.ws);
    for path in ["app/secrets/key", "app/secrets/new", "app/secrets", "later/key", "link"] {
        ways_to_write(&mut client, path).iter().for_each(|answer| drop(answer.failed("denied_path")));
        client.copy(path, "copy").failed("denied_path");
    }
    ways_to_remove(&mut client, "app/secrets/key").iter().for_each(|answer| drop(answer.failed("denied_path")));
    assert_lacks(&client.trash("app").failed("denied_path"), "secrets");
    client.erase("app").failed("denied_path");
    client.copy("src", "later").failed("denied_path");
    client.rename("app", "open").failed("protected_path");
    client.rename("src", "later").failed("protected_path");
    client.rename("link", "later").failed("protected_path");
    assert_eq!(snapshot(&world.ws), before);

    let copied = client.copy("app", "copy").ok();
    assert_has(&copied, "(1 file in 1 folder)");
    assert_lacks(&copied, "secrets");
    assert_eq!(names(world.ws.join("copy")), ["open"]);
    client.put("later/other", "x").ok();
    client.trash("later").ok();
    assert_eq!(world.read(trash_of(&world).join("files/later/other")), "x");
}
