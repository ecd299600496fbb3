//! Topics' settings.

use std::fmt;

use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, OwnedResourceSpecifier, ResourceSpecifier};
use tidewatch::Result;

use crate::client::{Scout, TIMEOUT};
use crate::trouble::Trouble;

pub(crate) struct Admin<'a> {
    pub(crate) client: AdminClient<Trouble>,
    pub(crate) scout: &'a Scout,
    pub(crate) options: AdminOptions,
}

/// The settings of some topics, as far as the cluster shows them.
pub(crate) struct Settings {
    found: Vec<ConfigResource>,
    was_answered: bool,
}

/// Why a setting can't be seen.
#[derive(Clone, Copy)]
pub(crate) enum Unseen {
    Refused,
    Unanswered,
}

impl<'a> Admin<'a> {
    pub(crate) fn new(scout: &'a Scout) -> Result<Self> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
        Ok(Self { client: scout.cluster.client(&[], &[])?, scout, options })
    }

    /// Some services that speak Kafka's protocol never answer this, so it fails only if the cluster answers nothing else.
    pub(crate) fn settings(&self, topics: &[&str]) -> Result<Settings> {
        let asked = Vec::from_iter(topics.iter().map(|topic| ResourceSpecifier::Topic(topic)));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT / 2));
        let answer = pollster::block_on(self.client.describe_configs(&asked, &options));
        if let (Err(_), Some(topic)) = (&answer, topics.first()) {
            self.scout.partition_count(topic, TIMEOUT)?;
        }
        Ok(Settings { was_answered: answer.is_ok(), found: answer.into_iter().flatten().flatten().collect() })
    }
}

impl Settings {
    pub(crate) fn get(&self, topic: &str, name: &str) -> Result<&str, Unseen> {
        let specifier = OwnedResourceSpecifier::Topic(topic.to_owned());
        let found =
            self.found.iter().find(|it| it.specifier == specifier).filter(|it| !it.entries.is_empty());
        let unseen = if self.was_answered && found.is_none() { Unseen::Refused } else { Unseen::Unanswered };
        found.and_then(|it| it.get(name)?.value.as_deref()).ok_or(unseen)
    }

    pub(crate) fn is_compacted(&self, topic: &str) -> Result<bool, Unseen> {
        self.get(topic, "cleanup.policy").map(|policy| policy.contains("compact"))
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refused => "the job lacks DescribeConfigs on it",
            Self::Unanswered => "the broker doesn't answer DescribeConfigs",
        })
    }
}
