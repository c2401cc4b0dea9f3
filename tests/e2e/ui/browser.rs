//! Stories in headless Chromium. Each is a script in tests/clients/browser, for which this side
//! plays the agent and the user's shell.

use super::*;

fn play(story: &str, world: &World) {
    let Some(node) = Node::installed() else { return };
    let chromium = Ran::of(Command::new("sh").args(["-c", "command -v chromium"])).out;
    if chromium.is_empty() {
        return skip("it needs chromium on PATH");
    }
    let (mut client, mut center, mut _ports) = (world.serve(&[]), Center::new(world), None);
    let mut script = Command::new(&node.program);
    script.arg(node.file(&format!("browser/{story}.js"))).args([chromium.trim_end(), &center.link]);
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(script.stdout.take().unwrap()).lines() {
        let (what, given): (String, Value) = serde_json::from_str(&line.unwrap()).unwrap();
        let answer = match what.as_str() {
            "sh" => world.sh(&format!("PATH={:?}:$PATH\n{}", world.binary.parent().unwrap(), given.as_str().unwrap())),
            "end ui" => {
                _ports = Some(PORTS.lock().unwrap_or_else(PoisonError::into_inner));
                center.end();
                String::new()
            }
            tool => client.call(tool, given).text(),
        };
        writeln!(script.stdin.as_ref().unwrap(), "{}", json!(answer)).unwrap();
    }
    assert!(script.wait().unwrap().success(), "the story failed; its error is above");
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
