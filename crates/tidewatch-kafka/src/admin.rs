//! Topic configs, through Kafka's admin API.

use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, OwnedResourceSpecifier, ResourceSpecifier};
use tidewatch::Result;

use crate::errors::ErrorTracker;
use crate::metadata::{MetadataClient, TIMEOUT};

pub(crate) struct Admin<'a> {
    pub(crate) client: AdminClient<ErrorTracker>,
    pub(crate) metadata: &'a MetadataClient,
}

/// The configs of some topics, as far as the cluster shows them. `None` if it didn't answer.
pub(crate) struct TopicConfigs(Option<Vec<ConfigResource>>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigUnavailable {
    #[error("the job lacks DescribeConfigs on it")]
    Denied,
    #[error("the broker doesn't answer DescribeConfigs")]
    Unanswered,
}

impl<'a> Admin<'a> {
    pub(crate) fn new(metadata: &'a MetadataClient) -> Result<Self> {
        Ok(Self { client: metadata.cluster.client(ErrorTracker::default(), &[], &[])?, metadata })
    }

    /// Some Kafka-compatible services never answer `DescribeConfigs`, so this fails only if a metadata request does too.
    pub(crate) fn configs(&self, topics: &[&str]) -> Result<TopicConfigs> {
        let resources = Vec::from_iter(topics.iter().map(|topic| ResourceSpecifier::Topic(topic)));
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT / 2));
        let response = pollster::block_on(self.client.describe_configs(&resources, &options));
        if let (Err(_), Some(topic)) = (&response, topics.first()) {
            self.metadata.partition_count(topic, TIMEOUT)?;
        }
        Ok(TopicConfigs(response.ok().map(|results| results.into_iter().flatten().collect())))
    }
}

impl TopicConfigs {
    pub(crate) fn get(&self, topic: &str, name: &str) -> Result<&str, ConfigUnavailable> {
        let specifier = OwnedResourceSpecifier::Topic(topic.to_owned());
        let mut configs = self.0.as_ref().ok_or(ConfigUnavailable::Unanswered)?.iter();
        let config = configs.find(|config| config.specifier == specifier && !config.entries.is_empty());
        let entry = config.ok_or(ConfigUnavailable::Denied)?.get(name);
        entry.and_then(|entry| entry.value.as_deref()).ok_or(ConfigUnavailable::Unanswered)
    }

    pub(crate) fn is_compacted(&self, topic: &str) -> Result<bool, ConfigUnavailable> {
        self.get(topic, "cleanup.policy").map(|policy| policy.contains("compact"))
    }
}
