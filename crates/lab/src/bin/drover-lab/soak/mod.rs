//! `./dev soak`: all features and all faults at once, and then a checker's verdict. docs/soak.md is the manual.

mod audit;
mod check;
mod diary;
mod dice;
mod ending;
mod faults;
mod keeper;
mod report;
mod stage;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use drover_lab::{Lab, Mode, test_with_bare_cluster};
use jiff::Timestamp;

use self::diary::Diary;
use self::dice::Dice;
use self::stage::Stage;

/// A run of this length fails unless it has had every kind of fault, and put every rule to the test.
const FULL_MINUTES: u16 = 30;
const DIARY_FILE: &str = "diary.json";
const AUDIT_FILE: &str = "audit.log";

#[derive(clap::Args)]
pub struct Arguments {
    /// Decides the order, the lengths and the victims of the faults. The default is a new one
    #[arg(long)]
    seed: Option<u64>,
    /// For how long there are faults
    #[arg(long, default_value_t = FULL_MINUTES, value_parser = clap::value_parser!(u16).range(1..=240))]
    minutes: u16,
    /// Run nothing, and judge the evidence of an earlier run again
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["seed", "minutes"])]
    check: Option<PathBuf>,
    /// Where each run gets a folder for its evidence
    #[arg(long, value_name = "FOLDER", env = "DROVER_SOAK_EVIDENCE", default_value = "target/soak")]
    evidence: PathBuf,
}

pub fn run(Arguments { seed, minutes, check, evidence }: Arguments) -> Result<()> {
    if let Some(folder) = check {
        return judge(&folder);
    }
    ensure!(Mode::available() == Mode::Isolated, "the soak uses real hosts: run it as root");
    let now = Timestamp::now();
    let seed = seed.unwrap_or(now.as_second().unsigned_abs() % 1_000_000);
    let folder = evidence.join(format!("seed-{seed}-{}", now.strftime("%Y%m%d-%H%M%S")));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    eprintln!("Seed {seed}, with {minutes} minutes of faults. The evidence goes to {}", folder.display());
    let mut outcome = Ok(());
    test_with_bare_cluster(|lab| {
        let stage = Stage::build(lab, Diary { seed, minutes, ..Diary::default() }).context("cannot set the stage")?;
        let played = play(&stage, seed, minutes);
        let stocked = ending::take_stock(&stage);
        save(lab, &stage.diary(), &folder)?;
        outcome = played.and(stocked);
        Ok(())
    })?;
    let verdict = judge(&folder);
    outcome.and(verdict)
}

fn play(stage: &Stage<'_>, seed: u64, minutes: u16) -> Result<()> {
    stage.set_chaos(true)?;
    let mut dice = Dice(seed);
    thread::scope(|scope| {
        let (_on_duty, end) = mpsc::channel();
        scope.spawn(|| keeper::run(stage, end));
        let lanes = faults::LANES.map(|lane| {
            let dice = dice.fork();
            scope.spawn(move || lane.run(stage, dice, minutes))
        });
        let outcomes = lanes.map(|lane| lane.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        outcomes.into_iter().collect::<Result<()>>()?;
        ending::settle(stage)
    })
}

fn save(lab: &Lab, diary: &Diary, folder: &Path) -> Result<()> {
    fs::write(folder.join(DIARY_FILE), serde_json::to_vec(diary)?)?;
    fs::copy(lab.path(AUDIT_FILE), folder.join(AUDIT_FILE))?;
    Ok(fs::write(folder.join("lab.txt"), lab.report())?)
}

fn judge(folder: &Path) -> Result<()> {
    let unreadable = || format!("{} holds no evidence of a soak", folder.display());
    let diary: Diary = serde_json::from_slice(&fs::read(folder.join(DIARY_FILE)).with_context(unreadable)?)
        .with_context(unreadable)?;
    let requests = audit::read(&folder.join(AUDIT_FILE), 0)?;
    let case = check::Case::new(&diary, &requests);
    let verdicts = case.judge();
    report::print(&case, &verdicts);
    let broken = verdicts.iter().filter(|(_, verdict)| !verdict.violations.is_empty()).count();
    ensure!(broken == 0, "seed {} breaks {broken} of the rules; the evidence is in {}", diary.seed, folder.display());
    let gaps = report::gaps(&case, &verdicts);
    ensure!(
        diary.minutes < FULL_MINUTES || gaps.is_empty(),
        "the run proves too little: it had no {}",
        gaps.join(", ")
    );
    println!("\nSeed {} passed.", diary.seed);
    Ok(())
}
