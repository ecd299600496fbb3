//! Clusters.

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

/// Returns the function that makes one attempt at the job as one of `peers`. Its listener stays open between attempts.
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
