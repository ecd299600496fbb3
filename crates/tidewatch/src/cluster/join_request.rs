//! What a process says of its job when it asks to join. All of it but the threads must be the same as process 0's.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::coordinator::Run;
use crate::peers::Peers;
use crate::worker::{Node, Role};

#[derive(Serialize, Deserialize)]
pub(super) struct JoinRequest {
    pub(super) threads: usize,
    /// Each with its name. The most telling come first.
    facts: Vec<(String, String)>,
}

impl JoinRequest {
    pub(super) fn of(run: &Run, peers: &Peers) -> Self {
        let attachment = run.settings.checkpoints.as_ref().map_or(0, |it| xxh3_64(&it.attachment));
        let mut facts = vec![
            (
                "the id of the job's state".to_owned(),
                run.settings.latest().map(|it| it.lineage.clone()).unwrap_or_default(),
            ),
            ("the number of peers".to_owned(), peers.count().to_string()),
        ];
        facts.extend(peers.settings.clone());
        facts.extend(
            run.plan
                .nodes
                .iter()
                .zip(1..)
                .map(|(node, number)| (format!("operator {number}"), outline(node))),
        );
        facts.push(("the checksum of the job's options".to_owned(), format!("{attachment:016x}")));
        Self { threads: run.settings.threads, facts }
    }

    pub(super) fn difference(&self, theirs: &Self, process: usize) -> Option<String> {
        let mut names = self.facts.iter().chain(&theirs.facts).map(|(name, _)| name);
        let name = names.find(|name| self.value(name) != theirs.value(name))?;
        Some(format!(
            "{name} is {} in process {process}, and {} in process 0",
            theirs.value(name),
            self.value(name)
        ))
    }

    fn value(&self, name: &str) -> &str {
        self.facts.iter().find(|fact| fact.0 == name).map_or("not given", |fact| &fact.1)
    }
}

fn outline(node: &Node) -> String {
    let kind = match (node.role, &node.open_publisher) {
        (Role::Source { partitions }, _) if node.source.as_ref().is_some_and(|it| !it.is_live()) => {
            format!("a source of {partitions} partition(s)")
        }
        (Role::Source { .. }, _) => "a live source".to_owned(),
        (_, Some(factory)) if factory.file.is_some() => "a file".to_owned(),
        _ => {
            format!("fed by {:?}", Vec::from_iter(node.inputs.iter().map(|port| (port.node + 1, port.index))))
        }
    };
    format!("`{}` ({kind})", node.id)
}
