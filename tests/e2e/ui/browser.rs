//! Stories in headless Chromium.

use super::*;

fn play(story: &str, world: &World) {
    let mut client = world.serve(&[]);
    Center::play(story, world, |tool, arguments| client.call(tool, arguments).text());
}

#[test]
fn the_operator_unlocks_watches_edits_locks_and_stops() {
    let world = World::new();
    world.configure("# Only what I need.\nenable = ['write', 'background'] # for now\nexec.allow = ['sleep']\n");
    play("operator", &world);
}

#[test]
fn other_pages_in_the_browser_get_nothing() {
    play("neighbours", &World::new());
}

#[test]
fn a_full_log_puts_only_its_newest_lines_on_the_page() {
    let world = World::new();
    world.write(world.state().join("audit.log"), full_log());
    play("full-log", &world);
}
