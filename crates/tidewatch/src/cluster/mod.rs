//! Clusters.

mod bootstrap;
mod checkpoints;
mod follow;
mod follower;
mod join;
mod join_request;
mod leader;
mod member;
mod mesh;
mod messages;
mod net;
mod relay;

use std::sync::Arc;

use self::member::ClusterMember;
use crate::coordinator::{self, Run};
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::report::Report;

/// Returns the function that makes one attempt at the job as one of `peers`. Its listener stays open between attempts.
pub(crate) fn attempts(peers: Peers) -> impl FnMut(&mut Run) -> Result<Report, Error> {
    let (is_leader, mut member) = (peers.index() == 0, None);
    move |run| {
        if run.settings.latest().is_some_and(|latest| latest.finished) {
            let plan = Arc::new(run.plan.spread(peers.layout(1), Default::default()));
            return if is_leader {
                coordinator::finish_alone(run, &plan)
            } else {
                follow::finish_alone(run, &plan)
            };
        }
        let member = match &mut member {
            Some(member) => member,
            none => none.insert(ClusterMember::start(run, peers.clone())?),
        };
        if is_leader { leader::attempt(run, member) } else { follow::attempt(run, member) }
    }
}
