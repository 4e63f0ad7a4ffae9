//! Holds the manual and the examples to the program. docs/lab.md has the conventions that this asks of a page.

mod commands;
mod links;
mod manifests;
mod reference;

use std::fs;
use std::path::{Path, PathBuf};

/// A Markdown file.
struct Page {
    /// From the root of the repository.
    path: PathBuf,
    /// The lines outside code blocks, with their numbers.
    prose: Vec<(usize, String)>,
    blocks: Vec<Block>,
}

struct Block {
    /// That of its opening fence.
    line: usize,
    /// What follows that fence, such as `yaml refused`.
    label: String,
    text: String,
}

impl Page {
    fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        let mut page = Self { path: path.into(), prose: Vec::new(), blocks: Vec::new() };
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let (indent, opening) = line.split_at(line.len() - line.trim_start().len());
            let label = opening.trim_start_matches(['`', '~']);
            let fence = &opening[..opening.len() - label.len()];
            if fence.len() < 3 {
                page.prose.push((number, line.into()));
                continue;
            }
            let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != fence);
            let text = inside.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]).collect();
            page.blocks.push(Block { line: number, label: label.trim().into(), text });
        }
        page
    }

    fn read(path: &Path) -> Self {
        Self::new(path, &fs::read_to_string(root().join(path)).unwrap())
    }

    fn fault(&self, line: usize, text: &str) -> String {
        format!("{}:{line}: {text}", self.path.display())
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// At any depth, and from the root of the repository.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| folder.join(entry.unwrap().file_name()));
    let mut files =
        Vec::from_iter(paths.flat_map(|it| if root().join(&it).is_dir() { files_in(&it) } else { vec![it] }));
    files.sort();
    files
}

/// Fails with all that `find` has against any page.
#[track_caller]
fn assert_no_page_has(find: impl FnMut(&Page) -> Vec<String>) {
    let paths = [vec!["README.md".into(), "ARCHITECTURE.md".into()], files_in(Path::new("docs"))].concat();
    let pages =
        Vec::from_iter(paths.iter().filter(|path| path.extension() == Some("md".as_ref())).map(|it| Page::read(it)));
    let faults = Vec::from_iter(pages.iter().flat_map(find));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// The lines at which `find` has something against a page of this text.
fn faulty_lines(text: &str, find: impl FnOnce(&Page) -> Vec<String>) -> Vec<usize> {
    let faults = find(&Page::new("docs/trial.md", text));
    faults.iter().map(|fault| fault.split(':').nth(1).unwrap().parse().unwrap()).collect()
}
