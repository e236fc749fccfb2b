//! Imports run one way: down the list of the architecture page, and in no circle within a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::repository;

/// Each Rust file under `path`, without its tests.
fn sources(path: &str) -> Vec<(std::path::PathBuf, String)> {
    let files = walkdir::WalkDir::new(repository().join(path)).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        (file, text.split("#[cfg(test)]\nmod").next().unwrap().to_owned())
    };
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")).map(read).collect()
}

/// The modules that `text` names straight after `root::`, also within braces.
fn named_under(root: &str, text: &str) -> BTreeSet<String> {
    let paths = Regex::new(&format!(r"\b{root}::(\w+|\{{[^;]*\}})")).unwrap();
    let modules = Regex::new(r"(?:^|[{,])\s*([a-z_]+)\b").unwrap();
    let groups = paths.captures_iter(text).map(|found| found.get(1).unwrap().as_str());
    groups.flat_map(|group| modules.captures_iter(group).map(|found| found[1].to_owned())).collect()
}

#[test]
fn a_grouped_import_is_seen() {
    assert_eq!(named_under("crate", "use crate::{Cx, cli::main,\n report};"), ["cli".into(), "report".into()].into());
}

#[test]
fn imports_run_down_the_list_of_the_architecture_page() {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows = Regex::new(r"(?m)^\| `(src/[a-z.]+|suites)` \|").unwrap();
    let layers: Vec<_> = rows.captures_iter(&page).map(|row| row.get(1).unwrap().as_str()).collect();
    let modules: Vec<_> = layers.iter().map(|layer| Path::new(layer).file_stem().unwrap().to_str().unwrap()).collect();
    for declared in Regex::new(r"(?m)^mod (\w+);").unwrap().captures_iter(&sources("src/lib.rs")[0].1) {
        assert!(modules.contains(&&declared[1]), "the page lacks {}", &declared[1]);
    }
    for (index, layer) in layers.iter().enumerate() {
        for (file, text) in sources(layer) {
            for used in named_under("crate", &text).iter().filter(|used| modules.contains(&used.as_str())) {
                let is_below = modules[index..].contains(&used.as_str());
                // Only the harness and the command line may know that there are stand-ins.
                let may_know = used != "sandbox" || ["cli", "harness", "sandbox"].contains(&modules[index]);
                // The built-in cases are written as anyone's would be.
                assert!(is_below && may_know && *layer != "suites", "{} uses {used}", file.display());
            }
        }
    }
}

#[test]
fn no_files_of_a_folder_import_each_other_in_a_circle() {
    let mut imports = BTreeMap::new();
    for (file, text) in sources("src") {
        let is_an_index = file.ends_with("mod.rs");
        let module = if is_an_index { file.parent().unwrap().to_owned() } else { file.with_extension("") };
        let folder = module.parent().unwrap();
        let own =
            format!("crate::{}", folder.strip_prefix(repository().join("src")).unwrap().display()).replace('/', "::");
        let siblings = named_under("super", &text).into_iter().chain(named_under(&own, &text));
        imports.insert(module.clone(), siblings.map(|name| folder.join(name)).collect::<Vec<_>>());
    }
    // Whatever imports nothing that is left cannot be in a circle.
    while let Some(leaf) = imports.iter().find(|(_, used)| used.iter().all(|one| !imports.contains_key(one))) {
        imports.remove(&leaf.0.clone());
    }
    assert_eq!(imports.keys().collect::<Vec<_>>(), Vec::<&std::path::PathBuf>::new());
}
