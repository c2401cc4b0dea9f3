//! Names that are awkward to type or to show.

use super::*;

#[test]
fn a_root_behind_a_symlink_works_in_both_spellings() {
    let world = World::new();
    let real = world.write(world.dir.join("my ~ project/a.txt"), "needle\n");
    world.sh("ln -s 'my ~ project' ../short");
    let link = world.dir.join("short");
    let mut client = world.serve(&[link.to_str().unwrap()]);
    for file in [real, link.join("a.txt")] {
        assert_eq!(client.read(file.to_str().unwrap()).ok(), "needle\n");
        let folder = file.parent().unwrap().to_str().unwrap();
        assert_eq!(client.list(folder).rows(), ["a.txt"]);
        assert_eq!(client.find(&format!("{folder}/*.txt")).rows(), ["a.txt"]);
    }
}

#[test]
fn a_tilde_is_the_home_folder_but_a_listed_name_leads_back_to_its_file() {
    let world = World::new();
    world.write(world.home.join("project/~/a"), "in a folder named tilde");
    world.write(world.home.join("project/~$lock.docx"), "a lock");
    let mut client = world.serve(&["~/project"]);
    assert_eq!(client.read("~/project/~$lock.docx").ok(), "a lock");
    assert_eq!(client.read("~$lock.docx").ok(), "a lock");
    assert_eq!(client.find("a").rows(), ["./~/a"]);
    assert_eq!(client.read("./~/a").ok(), "in a folder named tilde");
}

#[test]
fn a_name_that_only_looks_the_same_is_suggested() {
    let (world, mut client) = after("");
    for (stored, asked) in [
        ("cafe\u{301}/menu.txt", "caf\u{e9}/menu.txt"),
        ("Shot at 9.41\u{202f}AM.txt", "Shot at 9.41 AM.txt"),
        ("Ada’s notes", "Ada's notes"),
    ] {
        world.write(stored, stored);
        let message = client.read(asked).failed("not_found");
        assert_has(&message, &format!("did you mean {stored}"));
        let spelled = message.split_once("(in JSON, ").unwrap().1.trim_end_matches(")?");
        assert!(spelled.is_ascii());
        assert_eq!(client.read(&serde_json::from_str::<String>(spelled).unwrap()).ok(), stored);
    }
    world.write("README.md", "");
    assert_has(&client.read("readme.md").failed("not_found"), "did you mean README.md?");
    assert_has(&client.read("other.md").failed("not_found"), "fs_find");
}

#[test]
fn a_pattern_matches_an_accent_however_it_is_composed() {
    let (world, mut client) = after("");
    let names = ["a cafe\u{301}.txt", "b caf\u{e9}.txt"];
    for name in names {
        world.write(name, "");
    }
    for pattern in ["caf\u{e9}", "cafe\u{301}", "*caf\u{e9}.txt", "*cafe\u{301}.txt"] {
        assert_eq!(client.find(pattern).rows(), names, "{pattern:?}");
    }
}

#[test]
fn a_name_cannot_forge_a_row_and_its_escaped_form_opens_it() {
    let (_world, mut client) = after(
        r#"for name in 'a\nforged.txt' 'caf\351' 'tab\t(folder)' '"quoted"'; do echo needle >"$(printf "$name")"; done"#,
    );
    let shown = [r#""\"quoted\"""#, r#""a\nforged.txt""#, r#""caf\xe9""#, r#""tab\t(folder)""#];
    assert_eq!(client.list(".").rows(), shown);
    assert_eq!(client.find("*").rows(), shown);
    let pages = client.pages("fs_search", json!({ "query": "needle", "max_results": 1 }), "after");
    assert_eq!(pages, shown.map(|name| format!("{name}:1:needle\n")));
    for name in shown {
        assert_eq!(client.read(name).ok(), "needle\n");
        assert_has(&client.call("fs_stat", json!({ "path": name })).ok(), &format!("path: {name}\n"));
    }
}

#[test]
fn a_path_that_can_name_nothing_is_an_invalid_argument() {
    let (_world, mut client) = after("");
    for path in ["", "a\0b", &"n".repeat(300), &"d/".repeat(3000)] {
        assert!(client.read(path).failed("invalid_arguments").len() < 1000);
    }
}

#[test]
fn a_root_that_was_made_anew_says_to_reload() {
    let world = World::new();
    let mut client = Client::start(world.bulkhead(&["serve", "ws"]).current_dir(&world.dir)).initialized();
    world.sh("cd ..; rmdir ws; mkdir ws; echo new >ws/a");
    assert_has(&client.read("a").failed("not_found"), "bulkhead reload");
    assert_has(&client.list(".").failed("not_found"), "bulkhead reload");
    world.cli(&["reload"]).ok();
    assert_eq!(client.read("a").ok(), "new\n");
}
