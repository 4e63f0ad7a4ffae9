//! One term of one leader: take the Gate, then observe, plan and act until it is over.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_api::gate::{Gate, GateSpec, Leader};
use drover_api::names;
use drover_api::repair::Freeze;
use drover_api::status::Reason;
use drover_planner::action::{Effect, Target};
use drover_planner::object::{Id, Kind};
use drover_planner::{Action, Outcome, Planner};
use jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, Config};
use tokio::sync::mpsc;
use tokio::task::{self, JoinError, JoinSet};
use tracing::{info, warn};

use crate::act::{self, Actor, Notices};
use crate::backoff::Backoff;
use crate::call::{Halt, call};
use crate::doubt::Doubt;
use crate::election::Election;
use crate::metrics::{Metrics, Question};
use crate::observe;
use crate::resource::owned;

/// Events that may wait for the planner. A full queue holds the watches back.
const EVENT_QUEUE: usize = 128;
/// After a plan, events gather for this many times as long as it took. A large group is then not planned for each.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(150);

/// Says why the term ended. Dropping the future ends the term too, and aborts all that it started.
pub(crate) async fn serve(
    client: Client,
    config: &Config,
    election: &Election,
    follows_outage: bool,
    doubt: &Doubt,
    metrics: &Metrics,
) -> String {
    // The order matters: what is listed from here on includes all that the last leader was allowed to write.
    let leader = take_gate(&client, election, follows_outage, doubt).await;
    election.forget_restore();
    info!("leading, in epoch {}", leader.epoch);
    let began = Instant::now();
    let (sender, mut events) = mpsc::channel(EVENT_QUEUE);
    let mut background = observe::start(&client, config, &sender, doubt);
    let (eviction_sender, mut evictions) = mpsc::channel(EVENT_QUEUE);
    background.spawn(observe::evictions::observe(client.clone(), eviction_sender));
    let notices = Notices::start(&client, election.identity(), &mut background);
    let (mut questions, mut operations) = metrics.begin_term();
    let mut term = Term {
        planner: Planner::new(leader.clone()),
        actor: Arc::new(Actor::new(client, leader, doubt.clone())),
        tasks: JoinSet::new(),
        running: HashMap::new(),
        rests_until: began,
        notices,
        metrics,
    };

    let (mut batch, mut was_synced) = (Vec::new(), false);
    while !term.planner.is_deposed() {
        term.start_due_actions();
        if term.planner.is_synced() && !std::mem::replace(&mut was_synced, true) {
            info!("the cluster has been read and planned");
            metrics.note_sync(began.elapsed());
        }
        tokio::select! {
            _ = events.recv_many(&mut batch, EVENT_QUEUE) => {}
            Some(ended) = term.tasks.join_next_with_id() => term.finish(ended),
            () = sleep_until(term.planner.next_wake(), term.rests_until) => {}
            Some(eviction) = evictions.recv() => {
                metrics.count_eviction(term.planner.group_of(&eviction.node).unwrap_or_default(), eviction.signal);
            }
            Some(question) = questions.recv() => term.answer(question),
            Some(Err(error)) = background.join_next() => return format!("a background task failed: {error}"),
        }
        while let Some(ended) = term.tasks.try_join_next_with_id() {
            term.finish(ended);
        }
        let now = Timestamp::now();
        for event in batch.drain(..) {
            metrics.count_event();
            operations.observe(&event, |node| term.planner.group_of(node));
            term.planner.observe(event, now);
        }
    }
    "the Gate is gone or names another leader".into()
}

struct Term<'a> {
    planner: Planner,
    actor: Arc<Actor>,
    tasks: JoinSet<Outcome>,
    /// Kept outside the tasks, so that the action of one that panics can still be finished.
    running: HashMap<task::Id, (Arc<Action>, Instant)>,
    rests_until: Instant,
    notices: Notices,
    metrics: &'a Metrics,
}

impl Term<'_> {
    fn start_due_actions(&mut self) {
        let (began, now) = (Instant::now(), Timestamp::now());
        if began < self.rests_until || !self.planner.is_due(now) {
            return;
        }
        let actions = self.planner.plan(now);
        self.metrics.count_plan(began.elapsed());
        self.rests_until = Instant::now() + LONGEST_REST.min(began.elapsed() * REST_FACTOR);
        for action in actions {
            let action = Arc::new(action);
            let task = self.tasks.spawn(self.actor.clone().attempt(action.clone()));
            self.running.insert(task.id(), (action, Instant::now()));
        }
    }

    /// An asker that has gone away needs no answer.
    fn answer(&self, question: Question) {
        match question {
            Question::IsAlive(asker) => asker.send(()).unwrap_or_default(),
            Question::Overview(asker) => drop(asker.send(self.planner.is_synced().then(|| self.planner.overview()))),
        }
    }

    fn finish(&mut self, ended: Result<(task::Id, Outcome), JoinError>) {
        let (task, outcome) = ended.unwrap_or_else(|error| {
            let reason = Reason::new("InternalError", "the attempt crashed; report this with the controller's log");
            (error.id(), Outcome::Failed(reason))
        });
        let Some((action, began)) = self.running.remove(&task) else { return };
        let (effect, (result, failure)) = (act::effect_name(&action.effect), act::verdict(&outcome));
        match &failure {
            Some(failure) => warn!("{effect} {}: {failure}", act::subject(&action.effect)),
            // It is made every minute, even at rest.
            None if matches!(action.effect.target(), Target::SurveyOf(_)) => {}
            None => info!("{effect} {}: {result}", act::subject(&action.effect)),
        }
        self.metrics.count_action(effect, result, began.elapsed());
        if let (Effect::Cloud(task), Outcome::Cloud(answer)) = (&action.effect, &outcome) {
            self.metrics.count_cloud_call(&task.access.provider, task.work.verb(), (**answer).as_ref().err());
        }
        let is_refused = matches!(&outcome, Outcome::Cloud(answer) if answer.is_err());
        if !is_refused && !matches!(outcome, Outcome::Stale | Outcome::Failed(_)) {
            action.notices.iter().for_each(|notice| self.notices.publish(effect, notice));
        }
        self.planner.finish(&action, outcome, Timestamp::now());
    }
}

async fn sleep_until(wake: Option<Timestamp>, at_least: Instant) {
    let Some(wake) = wake else { return std::future::pending().await };
    let wait = wake.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    tokio::time::sleep(at_least.saturating_duration_since(Instant::now()).max(wait)).await;
}

async fn take_gate(client: &Client, election: &Election, follows_outage: bool, doubt: &Doubt) -> Leader {
    let mut backoff = Backoff::default();
    loop {
        match try_to_take_gate(client, election, follows_outage).await {
            Ok(leader) => return leader,
            Err(Halt::Stale) => backoff.wait().await,
            Err(Halt::Failed(failure)) => backoff.wait_after(&failure).await,
        }
        doubt.raise();
        doubt.until_settled().await;
    }
}

async fn try_to_take_gate(client: &Client, election: &Election, follows_outage: bool) -> Result<Leader, Halt> {
    let gates = Api::<Gate>::all(client.clone());
    let gate = call("read the Gate", gates.get_opt(names::SINGLETON)).await?;
    let last_epoch = gate.as_ref().map_or(0, |gate| gate.spec.leader.epoch);
    let leader = Leader { identity: election.identity().into(), epoch: last_epoch.saturating_add(1) };
    if let Some(gate) = gate {
        let mut spec = GateSpec { leader: leader.clone(), ..gate.spec };
        spec.freezes.extend(follows_outage.then(|| Freeze::after_outage(Timestamp::now())));
        if election.has_seen_restore() {
            spec.pause_for_restore("the controller's Lease has gone back", Timestamp::now());
        }
        act::set_field(client, Kind::Gate, &Id::from(&gate.metadata), "/spec", &spec).await?;
    } else {
        let spec = GateSpec { leader: leader.clone(), ..GateSpec::default() };
        let gate = Gate { metadata: owned(names::SINGLETON, []), spec };
        call("create the Gate", gates.create(&PostParams::default(), &gate)).await?;
    }
    Ok(leader)
}
