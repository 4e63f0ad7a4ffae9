//! The decisions. Each scope's `plan` says what is wanted now; asked again with nothing changed, it says the same.

mod admission;
mod adoption;
mod agents;
mod approval;
mod budget;
mod chaos;
mod cleanup;
pub(crate) mod cloud;
mod control_plane;
mod csr;
mod deletion;
mod drain;
mod fleet;
pub(crate) mod freeze;
mod gate;
mod group;
mod group_status;
mod health;
mod history;
mod hooks;
mod host;
mod instance;
mod join_request;
mod machine;
mod maintenance;
mod manifests;
mod member_conditions;
mod membership;
mod node;
mod operation;
mod patching;
pub(crate) mod preview;
mod recovery;
mod repair;
mod requests;
mod rerun;
mod restore;
mod retirement;
mod rollout;
mod surge;
mod template;
pub(crate) mod window;

pub(crate) use self::rollout::wanted_updates;
use crate::action::Action;
use crate::scope::Scope;
use crate::view::View;

pub(crate) fn plan(scope: &Scope, view: &View<'_>) -> Vec<Action> {
    match scope {
        // Its result is stored already, and only its reads count here.
        Scope::Turns => {
            wanted_updates(view);
            Vec::new()
        }
        Scope::Fleet => fleet::plan(view).into_iter().collect(),
        Scope::Group(name) => group::plan(view, name),
        Scope::Gate => gate::plan(view),
        Scope::Operation(name) => operation::plan(view, name),
        Scope::StaticInstance(name) => instance::plan(view, name),
        Scope::Node(name) => node::plan(view, name),
        Scope::Csr(name) => csr::plan(view, name).into_iter().collect(),
        Scope::JoinRequest(name) => join_request::plan(view, name).into_iter().collect(),
        Scope::Credentials(name) => fleet::plan_credentials(view, name).into_iter().collect(),
        Scope::Script(name) => manifests::plan_script(view, name).into_iter().collect(),
        Scope::User(name) => manifests::plan_user(view, name).into_iter().collect(),
        Scope::Policy(name) => manifests::plan_policy(view, name).into_iter().collect(),
        Scope::Checksums => manifests::plan_checksums(view).into_iter().collect(),
        Scope::Growth => cloud::growth::plan(view),
        Scope::Shrink => cloud::shrink::plan(view),
        Scope::CloudInstance(name) => cloud::life::plan(view, name),
        Scope::Provider(name) => cloud::provider::plan(view, name),
        Scope::Class(kind, name) => cloud::class::plan(view, *kind, name),
        Scope::History => history::prune(view),
    }
}
