//! Caches the last DNS lookup. `ureq` makes one for every request, even on a connection that it reuses.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use ureq::{Error, config::Config, http::Uri};

const CACHE_TTL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct CachingResolver(Mutex<Option<(Uri, Instant, ResolvedSocketAddrs)>>);

impl Resolver for CachingResolver {
    fn resolve(&self, uri: &Uri, config: &Config, limit: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((cached, at, addresses)) = &*last()
            && cached == uri
            && at.elapsed() < CACHE_TTL
        {
            return Ok(addresses.clone());
        }
        let addresses = DefaultResolver::default().resolve(uri, config, limit)?;
        *last() = Some((uri.clone(), Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
