//! Reads the labels that a host asks for: `key=value` lines, in files at any depth of one folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_api::host::{LocalLabels, MOST_NOTES};
use drover_api::labels::{MOST_LABELS, refusal};
use drover_api::status::Reason;

use crate::failure::{FileContext, Result};
use crate::system::files;

pub const FOLDER: &str = "/var/lib/node_labels";
/// They are read every two seconds.
const MOST_ENTRIES: usize = 1024;
const FILE_LIMIT_BYTES: u64 = 64 * 1024;
const FOLDER_LIMIT_BYTES: u64 = 1 << 20;
/// An editor's copy would keep a label whose line has gone.
const EDITOR_SUFFIXES: [&str; 3] = ["~", ".swp", ".swx"];

pub fn read(folder: &Path) -> Result<LocalLabels> {
    let (mut found, mut visited, mut entries) = (LocalLabels::default(), BTreeSet::new(), 0);
    let mut pending: Vec<PathBuf> = vec![folder.into()];
    let mut folder_bytes = 0;
    while let Some(path) = pending.pop() {
        entries += 1;
        if entries > MOST_ENTRIES {
            refuse(
                &mut found,
                format!("{} has more than {MOST_ENTRIES} entries; the rest are left out", folder.display()),
            );
            break;
        }
        // A link that dangles or loops leads to no labels.
        let Ok(metadata) = fs::metadata(&path) else { continue };
        let is_backup = EDITOR_SUFFIXES.iter().any(|suffix| path.to_string_lossy().ends_with(suffix));
        if metadata.is_dir() && visited.insert((metadata.dev(), metadata.ino())) {
            pending.extend(files::list(&path)?.into_iter().rev());
        } else if metadata.is_file() && !is_backup && metadata.len() > FILE_LIMIT_BYTES {
            refuse(&mut found, format!("{} is left out: it is larger than {FILE_LIMIT_BYTES} bytes", path.display()));
        } else if metadata.is_file() && !is_backup {
            folder_bytes += metadata.len();
            if folder_bytes > FOLDER_LIMIT_BYTES {
                let excess = format!("{} has more than {FOLDER_LIMIT_BYTES} bytes", folder.display());
                refuse(&mut found, format!("{excess}; {} and the rest are left out", path.display()));
                break;
            }
            let bytes = files::optional(fs::read(&path)).cannot("read", &path)?.unwrap_or_default();
            parse(&path, &bytes, &mut found);
        }
    }
    Ok(found)
}

/// Adds one file to `found`. Every host can read the result, so a line that is no label is not quoted.
pub fn parse(path: &Path, bytes: &[u8], found: &mut LocalLabels) {
    for (number, line) in (1..).zip(files::decode_text(bytes).split('\n')) {
        let line = line.split('#').next().unwrap_or_default().trim();
        let problem = match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            None if line.is_empty() => continue,
            None => "this is not KEY=VALUE".into(),
            Some((key, value)) => match refusal(key, value) {
                Some(cause) if key.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it)) => {
                    format!("{key:.320} {cause}")
                }
                Some(cause) => format!("its key {cause}"),
                None if found.labels.len() >= MOST_LABELS && !found.labels.contains_key(key) => {
                    format!("{key} is left out: a host may have {MOST_LABELS} labels")
                }
                None if found.labels.entry(key.into()).or_insert(value.into()) == value => continue,
                None => format!("{key} has another value in an earlier line, which stands"),
            },
        };
        refuse(found, format!("{}, line {number}: {problem}", path.display()));
    }
}

fn refuse(found: &mut LocalLabels, text: String) {
    if found.refused.len() < MOST_NOTES {
        found.refused.push(Reason::new("", text).message);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parsed(bytes: &[u8]) -> LocalLabels {
        let mut found = LocalLabels::default();
        parse(Path::new("f"), bytes, &mut found);
        found
    }

    #[test]
    fn a_bad_line_is_named_and_costs_no_other() {
        let found = parsed(b"a=1\nnode.deckhouse.io/group=master\nsecret words\nb=$(id)\n\"c\"=1\na=2\nd=");
        assert_eq!(found.labels, [("a".into(), "1".into()), ("d".into(), String::new())].into());
        let expected = [
            "2: node.deckhouse.io/group is reserved",
            "3: this is not",
            "4: b has a value",
            "5: its key",
            "6: a has another",
        ];
        assert_eq!(found.refused.len(), expected.len());
        assert!(found.refused.iter().zip(expected).all(|(told, words)| told.contains(words)), "{:?}", found.refused);
    }

    #[test]
    fn any_depth_is_read_but_no_loop_pipe_backup_or_huge_file() {
        let folder = tempfile::tempdir().unwrap();
        let deep = folder.path().join("a/".repeat(100));
        fs::create_dir_all(&deep).unwrap();
        fs::write(deep.join(".labels"), "deep=1").unwrap();
        fs::write(deep.join("labels~"), "old=1").unwrap();
        fs::write(deep.join("huge"), "x=1\n".repeat(20_000)).unwrap();
        std::os::unix::fs::symlink(folder.path(), deep.join("loop")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, deep.join("pipe"), rustix::fs::Mode::RUSR).unwrap();
        let found = read(folder.path()).unwrap();
        assert_eq!((found.labels, found.refused.len()), ([("deep".into(), "1".into())].into(), 1));
        assert_eq!(read(&folder.path().join("none")).unwrap(), LocalLabels::default());
    }

    #[test]
    fn too_many_labels_entries_or_bytes_are_left_out_and_named() {
        for (file_count, padding, kept, words) in
            [(129, 0, 128, "may have 128 labels"), (17, 65_000, 16, "more than 1048576 bytes")]
        {
            let folder = tempfile::tempdir().unwrap();
            for number in 0..file_count {
                fs::write(folder.path().join(number.to_string()), format!("k{number}=v #{:padding$}", "")).unwrap();
            }
            let found = read(folder.path()).unwrap();
            assert!(found.labels.len() == kept && found.refused[0].contains(words), "{:?}", found.refused);
        }
        let folder = tempfile::tempdir().unwrap();
        (0..MOST_ENTRIES).for_each(|number| fs::write(folder.path().join(number.to_string()), "").unwrap());
        assert!(read(folder.path()).unwrap().refused[0].contains("more than 1024 entries"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn a_file_as_people_save_it_reads_as_a_clean_one(
            labels in prop::collection::btree_map("(example[.]org/)?[a-c]([-_.]?[a-c0-9]){0,3}", "([A-C0-9](-?[a-c]){0,3})?", 0..8),
            space in "[ \t\u{a0}]{0,2}",
            between in "( # a=b)?(\r\n|\n|\r)((# x=y)?(\r\n|\n)){0,2}",
            encoding in 0..4,
        ) {
            let lines: Vec<_> = labels.iter().map(|(key, value)| format!("{space}{key}{space}={space}{value}{space}")).collect();
            let (text, marked) = (lines.join(&between), format!("\u{feff}{}", lines.join(&between)));
            let bytes: Vec<u8> = match encoding {
                0 => text.into(),
                1 => marked.into(),
                2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            };
            prop_assert_eq!(parsed(&bytes), LocalLabels { labels, refused: vec![] });
        }

        #[test]
        fn no_bytes_give_a_label_that_the_controller_would_refuse(bytes in prop::collection::vec(prop::sample::select(&b"a=/\n#$( \"\xff\xfe\0"[..]), 0..40)) {
            prop_assert!(parsed(&bytes).labels.iter().all(|(key, value)| refusal(key, value).is_none()));
        }
    }
}
