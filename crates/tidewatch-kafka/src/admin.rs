//! Topics' settings.

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use tidewatch::Result;

use crate::client::{Scout, TIMEOUT};
use crate::trouble::Trouble;

pub(crate) struct Admin<'a> {
    pub(crate) client: AdminClient<Trouble>,
    pub(crate) scout: &'a Scout,
    pub(crate) options: AdminOptions,
}

impl<'a> Admin<'a> {
    pub(crate) fn new(scout: &'a Scout) -> Result<Self> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
        Ok(Self { client: scout.cluster.client(&[], &[])?, scout, options })
    }

    /// Each is `None` if we may not see it.
    pub(crate) fn settings<const N: usize>(
        &self,
        topic: &str,
        names: [&str; N],
    ) -> Result<[Option<String>; N]> {
        let found = pollster::block_on(
            self.client.describe_configs(&[ResourceSpecifier::Topic(topic)], &self.options),
        );
        let found = found.map_err(|error| self.scout.explain(&error))?.pop().and_then(Result::ok);
        Ok(names.map(|name| found.as_ref()?.get(name)?.value.clone()))
    }
}
