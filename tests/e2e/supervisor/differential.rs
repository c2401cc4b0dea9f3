//! On ordinary paths, a program cannot tell from its results that it is supervised.

use super::*;

const SEEDS: u32 = 150;

fn compare(config: &str, folder: &str) {
    let mut stage = Stage::with(World::new(), config, "", |world| world.serve_unlocked(&ALL));
    test_program(&stage.world, "file-calls");
    let bare = stage.bare(&format!("cd ../ws-other; file-calls 1 {SEEDS}"));
    stage.works(&format!("exec > log; mkdir -p {folder}; cd {folder}; file-calls 1 {SEEDS}"));
    let supervised = stage.world.read("log");
    // Some of those folders are read-only.
    stage.bare("chmod -R u+rwX ..");

    let first_difference = |(bare, supervised): (&str, &str)| {
        let (ours, theirs) = supervised.lines().zip(bare.lines()).find(|(ours, theirs)| ours != theirs)?;
        Some(format!("seed {}: {ours}\n    bare: {theirs}", bare.lines().next()?))
    };
    let differences: Vec<_> = bare.split("seed ").zip(supervised.split("seed ")).filter_map(first_difference).collect();
    assert!(bare == supervised, "{}", differences.join("\n"));
    assert!(bare.matches(" = ok").count() > 15 * SEEDS as usize, "too few calls succeed to show much");
}

#[test]
fn random_file_calls_give_the_same_results_and_tree() {
    compare("", "work");
}

#[test]
fn so_they_do_where_reads_are_lent_too() {
    compare("deny = ['secrets']", "work");
}
