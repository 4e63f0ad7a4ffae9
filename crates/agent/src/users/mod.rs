//! The accounts of NodeUsers: those that the bundle declares, as far as the Host grants them.
//!
//! A run brings the one list and the service the other, each under the same lock.

mod account;
mod home;
mod logins;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use drover_api::bundle::User;
use drover_api::host::MOST_NOTES;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, FileContext, Result};
use crate::state::{FORMAT, read_versioned, write_json};
use crate::system::files;

pub const RECORD_PATH: &str = "/var/lib/drover/users.json";
const LOCK_PATH: &str = "/var/lib/drover/users.lock";
const SUDOERS_PATH: &str = "/etc/sudoers.d/30-drover-users";
const SUDOERS_MODE: u32 = 0o440;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    format: u32,
    declared: Vec<User>,
    grants: Vec<String>,
    /// Each is here before it is made. No other account is ever changed.
    owned: BTreeMap<String, Owned>,
    errors: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Owned {
    uid: u32,
    /// All that a login that is still open may have been let in by.
    used_grants: BTreeSet<String>,
}

/// Is told of each change, and makes it unless this is only a look.
struct Session<'a> {
    record: Record,
    saved: Record,
    is_dry: bool,
    tell: &'a mut dyn FnMut(String),
    _lock: Option<File>,
}

/// Takes away what `grants` no longer holds. An error means that some access may be left.
pub fn enforce(grants: &[String], tell: &mut dyn FnMut(String)) -> Result<()> {
    Session::open(false, tell)?.reconcile(None, |record| record.grants = grants.into())
}

/// `at_most` is what the Host granted when the run began. On a full disk, the record misses the last revocation.
pub fn declare(users: &[User], at_most: Option<&[String]>, is_dry: bool, tell: &mut dyn FnMut(String)) -> Result<()> {
    Session::open(is_dry, tell)?.reconcile(at_most, |record| record.declared = users.into())
}

/// By user, what the last attempt could not do.
pub fn errors() -> BTreeMap<String, String> {
    let record: Record = read_versioned(Path::new(RECORD_PATH)).ok().flatten().unwrap_or_default();
    record.errors.into_iter().take(MOST_NOTES).collect()
}

/// The accounts that drover has made, and that are still there.
pub fn names() -> Result<Vec<String>> {
    Ok(read_versioned::<Record>(Path::new(RECORD_PATH))?.unwrap_or_default().owned.into_keys().collect())
}

/// The files in which a change to these accounts would show.
pub fn files_of(users: &[User]) -> impl Iterator<Item = PathBuf> {
    let shared = ["/etc/passwd", "/etc/shadow", "/etc/group", SUDOERS_PATH].into_iter().filter(|_| !users.is_empty());
    shared.map(PathBuf::from).chain(users.iter().flat_map(|user| home::key_paths(&user.name)))
}

impl<'a> Session<'a> {
    fn open(is_dry: bool, tell: &'a mut dyn FnMut(String)) -> Result<Self> {
        let lock =
            || File::options().append(true).create(true).open(LOCK_PATH).and_then(|file| file.lock().map(|()| file));
        let lock = (!is_dry).then(lock).transpose().cannot("lock", LOCK_PATH)?;
        let record = read_versioned(Path::new(RECORD_PATH))?.unwrap_or(Record { format: FORMAT, ..Record::default() });
        Ok(Self { saved: record.clone(), record, is_dry, tell, _lock: lock })
    }

    fn save(&mut self) -> Result<()> {
        if !self.is_dry && self.record != self.saved {
            write_json(Path::new(RECORD_PATH), &self.record)?;
            self.saved = self.record.clone();
        }
        Ok(())
    }

    fn change(&mut self, what: String, make: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.is_dry {
            make()?;
        }
        (self.tell)(what);
        Ok(())
    }

    /// A fault with one account is that account's error. It fails the whole only if access was to be taken away.
    fn reconcile(mut self, at_most: Option<&[String]>, change: impl FnOnce(&mut Record)) -> Result<()> {
        change(&mut self.record);
        self.record.errors.clear();
        let mut granted = self.record.grants.clone();
        granted.retain(|grant| at_most.is_none_or(|limit| limit.contains(grant)));
        let wanted: Vec<User> = self.record.declared.iter().filter_map(|it| it.within(&granted)).collect();
        let mut outcomes = Vec::new();
        for (name, owned) in self.record.owned.clone() {
            if !wanted.iter().any(|user| user.name == name && user.uid == owned.uid) {
                outcomes.push(self.remove(&name, owned.uid).map_err(|failure| self.note_error(&name, failure)));
            }
        }
        let mut sudoers = String::new();
        let mut demoted = Vec::new();
        for user in &wanted {
            let grants: BTreeSet<_> = user.grants().collect();
            let owned = self.record.owned.get(&user.name).filter(|owned| owned.uid == user.uid);
            let has_lost_some = owned.is_some_and(|owned| !owned.used_grants.is_subset(&grants));
            let claimed = self.claim(user);
            if claimed.is_ok() && user.is_sudoer {
                sudoers += &format!("#{} ALL=(ALL:ALL) ALL\n", user.uid);
            }
            let is_ours = claimed.is_ok();
            let outcome =
                claimed.and_then(|()| self.adjust(user, has_lost_some)).map_err(|it| self.note_error(&user.name, it));
            if has_lost_some {
                demoted.extend(is_ours.then_some((user, grants, outcome.is_ok())));
                outcomes.push(outcome);
            }
        }
        outcomes.push(self.write_sudoers(&sudoers));
        for (user, grants, is_adjusted) in demoted {
            let ended = self.change(format!("end the logins of user {}", user.name), || logins::end(user.uid));
            if ended.is_ok() && is_adjusted {
                self.record.owned.insert(user.name.clone(), Owned { uid: user.uid, used_grants: grants });
            }
            outcomes.push(ended);
        }
        outcomes.push(self.save());
        outcomes.into_iter().collect()
    }

    fn note_error(&mut self, name: &str, failure: Failure) -> Failure {
        self.record.errors.insert(name.into(), failure.reason.message.clone());
        failure.during(format!("user {name}"))
    }

    fn remove(&mut self, name: &str, uid: u32) -> Result<()> {
        self.change(format!("remove user {name}"), || {
            let entries = account::find(name, uid)?;
            let is_there = entries.iter().any(|entry| entry.name == name && entry.uid == uid);
            // Someone else may have given the name or the number to an account of theirs since.
            let (is_name_free, is_uid_free) =
                (entries.iter().all(|it| it.name != name), entries.iter().all(|it| it.name == name || it.uid != uid));
            let closed = if is_there || is_name_free { home::close(name) } else { Ok(()) };
            let deleted = if is_there { account::delete(name) } else { Ok(()) };
            let ended = if is_uid_free { logins::end(uid) } else { Ok(()) };
            deleted.and(ended).and(closed)
        })?;
        self.record.owned.remove(name);
        Ok(())
    }

    /// Creates the account unless it is there, and fails if its name or number is someone else's.
    fn claim(&mut self, user: &User) -> Result<()> {
        let entries = account::find(&user.name, user.uid)?;
        let is_owned = self.record.owned.get(&user.name).is_some_and(|owned| owned.uid == user.uid);
        let is_there = entries.iter().any(|entry| is_owned && entry.name == user.name && entry.uid == user.uid);
        if let Some(other) = entries.first().filter(|_| !is_there) {
            let message = format!(
                "this host already has the account {} with uid {}; give the NodeUser another name and uid, or remove that account",
                other.name, other.uid
            );
            return Err(Failure::new("AccountClash", message));
        }
        let fresh = Owned { uid: user.uid, used_grants: BTreeSet::new() };
        self.record.owned.entry(user.name.clone()).or_insert(fresh).used_grants.extend(user.grants());
        if is_there {
            return Ok(());
        }
        self.save()?;
        self.change(format!("create user {}", user.name), || account::create(user)).inspect_err(|_| {
            // useradd makes the account before the home.
            let is_made = |entry: &account::Entry| entry.name == user.name && entry.uid == user.uid;
            if account::find(&user.name, user.uid).is_ok_and(|entries| !entries.iter().any(is_made)) {
                self.record.owned.remove(&user.name);
            }
        })
    }

    fn adjust(&mut self, user: &User, has_lost_some: bool) -> Result<()> {
        let name = &user.name;
        let (groups, missing) = account::wanted_groups(user)?;
        let mut outcomes = Vec::new();
        if !home::has_keys(user) {
            match self.change(format!("set the keys of user {name}"), || home::set_keys(user)) {
                Err(failure) if has_lost_some && home::remove_keys(name).is_ok() => {
                    drop(self.note_error(name, failure))
                }
                outcome => outcomes.push(outcome),
            }
        }
        if !account::has_password(user)? {
            outcomes.push(self.change(format!("set the password of user {name}"), || account::set_password(user)));
        }
        if account::groups_of(name)? != groups {
            outcomes.push(self.change(format!("set the groups of user {name}"), || account::set_groups(name, &groups)));
        }
        if !missing.is_empty() {
            let text = format!(
                "this host has no group {}; create it with a script, or take it out of extraGroups",
                missing.join(", ")
            );
            self.record.errors.insert(name.clone(), Failure::new("", text).reason.message);
        }
        outcomes.into_iter().collect()
    }

    /// By number, which is never syntax there. sudo passes over the file while it is staged, for the dot in its name.
    fn write_sudoers(&mut self, lines: &str) -> Result<()> {
        let path = Path::new(SUDOERS_PATH);
        if lines.is_empty() && files::exists(path)? {
            self.change(format!("remove {SUDOERS_PATH}"), || files::remove(path))
        } else if !lines.is_empty() && !files::holds(path, lines.as_bytes(), SUDOERS_MODE) {
            self.change(format!("write {SUDOERS_PATH}"), || {
                std::fs::create_dir_all(path.parent().unwrap_or(path)).cannot("create the folder of", path)?;
                files::replace(path, lines.as_bytes(), SUDOERS_MODE)
            })
        } else {
            Ok(())
        }
    }
}
