use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{Page, assert_no_page_has, faulty_lines};
use crate::drover;

/// The arguments of `drover` where it is the command, also by a path, under `./dev`, or as kubectl's plug-in.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[|;&(])\s*(?:(?:sudo|\./dev|kubectl|\w+=\S*)\s+)*(?:[^\s=]*/)?drover\s+([^|;&)]*)").unwrap()
});
static QUOTE_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|(?:^|\s)#.*"#).unwrap());
/// In the help, with the mark of a value.
static FLAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ {2,6}(?:(-\w), )?(--?[-\w]+)( <)?").unwrap());

#[test]
fn every_command_and_flag_that_is_shown_exists() {
    let mut helps = Helps::default();
    assert_no_page_has(|page| helps.unknown_words(page));
}

#[test]
fn an_unknown_command_or_flag_is_found() {
    let page = "\
Run `drover status --watch`, `drover COMMAND` or `kubectl get drover -A`,
but not `drover stats`, nor `drover
status --wach`.
```sh
drover --context a status -o json | jq -r '.a | drover b'    # drover c
A=b target/dist/drover retire --group=a \\
    --dry-run
cat a | kubectl drover --kubeconfig a chek
./dev drover check -Rx
```
```console
$ drover history --all
drover is installed
```
";
    assert_eq!(faulty_lines(page, |page| Helps::default().unknown_words(page)), [2, 2, 6, 8, 9, 12]);
}

/// What `drover help` prints for some commands. The commands themselves are never run.
#[derive(Default)]
struct Helps(HashMap<Vec<String>, Option<String>>);

impl Helps {
    fn unknown_words(&mut self, page: &Page) -> Vec<String> {
        let mut faults = Vec::new();
        for (number, line) in code_spans(page).into_iter().chain(shell_lines(page)) {
            for call in CALL.captures_iter(&QUOTE_OR_COMMENT.replace_all(&line, " _")) {
                faults.extend(self.judge(&call[1]).err().map(|fault| page.fault(number, &fault)));
            }
        }
        faults
    }

    fn judge(&mut self, arguments: &str) -> Result<(), String> {
        let mut commands = Vec::new();
        let mut words = arguments.split_whitespace().map(|word| word.trim_matches(['[', ']']));
        while let Some(word) = words.next() {
            let help = self.of(&commands).unwrap();
            let unknown = || format!("`drover {}` has no {word}", commands.join(" "));
            if word.starts_with('-') && word != "-" {
                let name = word.split('=').next();
                let is_named =
                    |flag: &regex::Captures| [1, 2].iter().any(|at| flag.get(*at).map(|it| it.as_str()) == name);
                let flag = FLAG.captures_iter(&help).find(is_named).ok_or_else(unknown)?;
                if flag.get(3).is_some() && !word.contains('=') {
                    words.next();
                }
            } else if help.contains("\nCommands:\n") {
                if !word.starts_with(|first: char| first.is_ascii_lowercase()) {
                    // A placeholder for any command.
                    return Ok(());
                }
                self.of(&[&commands[..], &[word.into()]].concat()).ok_or_else(unknown)?;
                commands.push(word.into());
            }
        }
        Ok(())
    }

    fn of(&mut self, commands: &[String]) -> Option<String> {
        let ask = || {
            let outcome = drover(&Vec::from_iter(["help"].into_iter().chain(commands.iter().map(String::as_str))), "");
            (outcome.code == Some(0)).then_some(outcome.text)
        };
        self.0.entry(commands.into()).or_insert_with(ask).clone()
    }
}

/// What stands between backticks, which may be wrapped.
fn code_spans(page: &Page) -> Vec<(usize, String)> {
    let (mut spans, mut open) = (Vec::new(), None::<(usize, String)>);
    for (number, line) in &page.prose {
        for character in line.chars().chain([' ']) {
            match (character, &mut open) {
                ('`', None) => open = Some((*number, String::new())),
                ('`', Some(_)) => spans.extend(open.take()),
                (_, Some((_, span))) => span.push(character),
                (_, None) => {}
            }
        }
        open.take_if(|_| line.is_empty());
    }
    spans
}

/// Continued lines are joined. Of a console, only those after a prompt count.
fn shell_lines(page: &Page) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    for block in &page.blocks {
        let prompt = match block.label.as_str() {
            "sh" | "bash" | "shell" | "" => "",
            "console" => "$ ",
            _ => continue,
        };
        let mut lines = (block.line + 1..).zip(block.text.lines());
        while let Some((number, first)) = lines.next() {
            let Some(mut line) = first.strip_prefix(prompt).map(String::from) else { continue };
            while line.ends_with('\\') {
                line.pop();
                line.extend(lines.next().map(|(_, more)| more));
            }
            found.push((number, line));
        }
    }
    found
}
