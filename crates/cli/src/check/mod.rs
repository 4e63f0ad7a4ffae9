//! `drover check`: says offline what kubectl, the API server and the controller would say of some manifests.

mod bundles;
mod clouds;
mod cluster_configuration;
mod cures;
mod input;
mod kinds;
mod meaning;
mod metadata;
mod old_forms;
mod origin;
mod references;
mod schema;
mod yaml;

use std::fmt::{self, Display};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::input::Document;
use self::origin::Origin;
use self::references::Declared;
use crate::converge::Configuration;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A YAML or JSON file of at most 16 MiB, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Read folders within folders too
    #[arg(short = 'R', long)]
    recursive: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Admitted { objects, declared, configurations, mut findings } = admit(arguments)?;
    let last = meaning::last_of_each(&objects, &mut findings);
    meaning::check(&last, &mut findings);
    declared.check(&last, &mut findings);
    bundles::Inputs::new(&last, &mut findings).check(&mut findings);

    findings.sorted().try_for_each(terminal::result)?;
    let errors = findings.count(Severity::Error);
    let warnings = terminal::count(findings.count(Severity::Warning), "warning");
    ensure!(errors == 0, "the manifests are not valid: {}, {warnings}", terminal::count(errors, "error"));
    terminal::result(format_args!("{} valid, {warnings}", terminal::count(objects.len() + configurations, "object")))
}

/// Fails, and says why on standard error, if the API server would refuse any of the manifests.
pub fn with_valid_inputs<T>(arguments: &Arguments, work: impl FnOnce(&bundles::Inputs<'_>) -> T) -> Result<T> {
    let Admitted { objects, configurations, mut findings, .. } = admit(arguments)?;
    if configurations > 0 {
        terminal::warning("a cluster configuration is skipped; `drover converge --dry-run` shows what it would do");
    }
    let last = meaning::last_of_each(&objects, &mut findings);
    let inputs = bundles::Inputs::new(&last, &mut findings);
    findings.sorted().filter(|finding| finding.severity == Severity::Error).for_each(terminal::progress);
    let errors = findings.count(Severity::Error);
    ensure!(errors == 0, "the manifests are not valid: {}", terminal::count(errors, "error"));
    Ok(work(&inputs))
}

/// The one cluster configuration among the inputs. All that is left out is named on standard error.
pub fn configuration(arguments: &Arguments) -> Result<Configuration> {
    let (mut configurations, others, mut findings) = read(arguments)?;
    let places = Vec::from_iter(configurations.iter().map(|it| it.origin.to_string()));
    ensure!(places.len() <= 1, "there are cluster configurations at {}; give only one", places.join(" and "));
    for Document { origin, value } in &others {
        let text = match value["kind"].as_str() {
            Some(kind) => format!("{kind:.63} is skipped: converge applies only the cluster configuration"),
            None => "this is skipped, since it has no kind".into(),
        };
        findings.add(Severity::Note, origin, text);
    }
    let admitted = match configurations.pop() {
        Some(document) => cluster_configuration::admit(document, &kinds::Kinds::new()?, &mut findings)?,
        None => None,
    };
    findings.sorted().for_each(terminal::progress);
    let errors = findings.count(Severity::Error);
    ensure!(errors == 0, "the input is not valid: {}", terminal::count(errors, "error"));
    admitted.context("the input holds no AWSClusterConfiguration or OpenStackClusterConfiguration; apply other manifests with kubectl")
}

/// The cluster configurations, and the other documents.
fn read(arguments: &Arguments) -> Result<(Vec<Document>, Vec<Document>, Findings)> {
    let mut findings = Findings::default();
    let documents = input::read(&arguments.filename, arguments.recursive, &mut findings);
    ensure!(!documents.is_empty() || !findings.0.is_empty(), "the input holds no objects");
    let (configurations, others) = documents.into_iter().partition(|it| cluster_configuration::cloud_of(it).is_some());
    Ok((configurations, others, findings))
}

struct Admitted {
    objects: Vec<kinds::Object>,
    declared: Declared,
    /// How many cluster configurations there are besides.
    configurations: usize,
    findings: Findings,
}

fn admit(arguments: &Arguments) -> Result<Admitted> {
    let (configurations, mut documents, mut findings) = read(arguments)?;
    let (kinds, count) = (kinds::Kinds::new()?, configurations.len());
    for companion in documents.extract_if(.., |it| count > 0 && cluster_configuration::is_companion(it)) {
        findings.add(Severity::Note, &companion.origin, "skipped, since only Deckhouse reads this kind");
    }
    for document in configurations {
        cluster_configuration::admit(document, &kinds, &mut findings)?;
    }
    let declared = Declared::new(&documents);
    let objects = documents.into_iter().filter_map(|document| kinds.admit(document, &mut findings)).collect();
    Ok(Admitted { objects, declared, configurations: count, findings })
}

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Error,
    Warning,
    Note,
}

/// Never quotes a value from a field of free text, since that may be a key or a password.
struct Finding {
    origin: Origin,
    severity: Severity,
    text: String,
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        write!(formatter, "{}: {severity}: ", self.origin)?;
        if let Some(object) = &self.origin.object {
            write!(formatter, "{object}: ")?;
        }
        formatter.write_str(&self.text)
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// It points at the first field that `text` names, or else at `origin` itself.
    fn add(&mut self, severity: Severity, origin: &Origin, text: impl Display) {
        let text = text.to_string();
        self.0.push(Finding { origin: origin.named_in(&text), severity, text });
    }

    fn sorted(&mut self) -> impl Iterator<Item = &Finding> {
        self.0.sort_by(|a, b| (&a.origin.file, a.origin.line()).cmp(&(&b.origin.file, b.origin.line())));
        self.0.iter()
    }

    fn count(&self, severity: Severity) -> usize {
        self.0.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// The candidate that `word` is most likely a slip for.
fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.7;
    let word = word.to_lowercase();
    // Comparing takes the product of the lengths, and a word from a file may have any.
    let candidates = candidates.into_iter().filter(|it| it.len() <= 2 * word.len() && word.len() <= 2 * it.len());
    let similarity = |candidate: &str| strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase());
    let scored = candidates.map(|candidate| (similarity(candidate), candidate));
    scored.filter(|(score, _)| *score >= LEAST_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}
