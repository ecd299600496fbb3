//! Runs one job on several processes that share a state folder.
//!
//! Process 0 is the *leader* and the others are *followers*; there is no election. Each follower joins the leader over
//! a control connection (`join`). When all have, the leader opens a *session*: the processes connect in pairs (`mesh`),
//! and each runs its share of one dataflow. The leader coordinates all workers and completes the checkpoints. Timely
//! can't lose a peer, so any failure ends the session for all, and they join again from the last checkpoint. Every
//! connection is authenticated and encrypted, in `net/authentication.rs`.
//!
//! May import: `coordinator`, `observe`, `worker`, `commit`, `checkpoint`, `state`, `time`, `codec`, `util`.

mod bootstrap;
mod follower;
mod join;
mod leader;
mod member;
mod mesh;
mod messages;
mod net;
mod open;
mod relay;

use std::sync::Arc;

use self::member::ClusterMember;
use crate::coordinator::{self, JobRun};
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::report::Report;

/// Returns the function that makes one attempt at the job as one of `peers`. It keeps its listener between attempts.
pub(crate) fn attempts(peers: Peers) -> impl FnMut(&mut JobRun) -> Result<Report, Error> {
    let (is_leader, mut member) = (peers.index() == 0, None);
    move |run| {
        if run.settings.latest().is_some_and(|latest| latest.finished) {
            let plan = Arc::new(run.plan.spread(peers.layout(1), Default::default()));
            let finish = if is_leader { coordinator::finish_alone } else { follower::finish_alone };
            return finish(run, &plan);
        }
        let member = match &mut member {
            Some(member) => member,
            none => none.insert(ClusterMember::start(run, peers.clone())?),
        };
        if is_leader { leader::attempt(run, member) } else { follower::attempt(run, member) }
    }
}
