//! A blocking client for one folder of an S3 bucket.

use std::error::Error;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path as Object;
use object_store::{
    BackoffConfig, ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, RetryError,
};
use tokio::runtime::Runtime;
use tokio::time::error::Elapsed;

use crate::error::Result;

/// Opts in to the machine's role. By default a client with no credentials would ask the cloud's metadata address.
const INSTANCE_VARIABLE: &str = "TIDEWATCH_S3_INSTANCE_CREDENTIALS";
const RETRY_FOR: Duration = Duration::from_secs(10);
/// A request's timeout is this plus an allowance for its size. The client's own timeout is the same for any size.
const BASE_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_BYTES_PER_SECOND: u64 = 500_000;
/// The size assumed for a download of unknown size.
const LARGE_FILE_BYTES: u64 = 16 << 20;
const CONCURRENT_REQUESTS: usize = 16;
const BEST_EFFORT_TIMEOUT: Duration = Duration::from_secs(1);
const CHECK_CREDENTIALS: &str = ": check the credentials, and what they allow";
/// S3's error codes that a retry may get past.
const TRANSIENT_CODES: [&str; 5] =
    ["InternalError", "OperationAborted", "RequestTimeout", "ServiceUnavailable", "SlowDown"];

/// Runs one bucket's requests. The caller may be async code, so this neither uses `block_on` nor blocks when dropped.
struct BucketRuntime(Option<Runtime>);

impl BucketRuntime {
    fn new() -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(Self(Some(builder.worker_threads(2).thread_name("tidewatch-s3").enable_all().build()?)))
    }

    /// Waits for a request to end or time out. The outer error means that the client panicked.
    fn run<T: Send + 'static>(
        &self,
        timeout: Duration,
        request: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<Result<T, Elapsed>> {
        let (done, result) = channel();
        if let Some(runtime) = &self.0 {
            runtime.spawn(async move { _ = done.send(tokio::time::timeout(timeout, request).await) });
        }
        let lost = "a request to S3 could not be made: check the AWS_ variables";
        result.recv().map_err(|_| io::Error::other(lost))
    }
}

impl Drop for BucketRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(super) struct Bucket {
    store: AmazonS3,
    folder: Object,
    /// How messages name the server.
    server: String,
    has_had_outage: AtomicBool,
    executor: BucketRuntime,
}

impl Bucket {
    /// Opens `s3://BUCKET/FOLDER`, with the settings in the usual `AWS_` variables.
    pub(super) fn new(address: &str) -> Result<Self> {
        let place = address.trim_start_matches("s3://");
        let (bucket, folder) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() || !bucket.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it)) {
            let form = "an address in S3 is s3://BUCKET/FOLDER. Keys and the endpoint go in AWS_ variables";
            return Err(form.into());
        }
        let builder = AmazonS3Builder::from_env();
        let has = |keys: &[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        if !(has(&[Key::AccessKeyId])
            || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
            || has(&[Key::ContainerCredentialsRelativeUri])
            || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile])
            || std::env::var(INSTANCE_VARIABLE).is_ok_and(|value| value == "1"))
        {
            return Err(format!(
                "{address} needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or, for the machine's own \
                 role, {INSTANCE_VARIABLE}=1"
            )
            .into());
        }
        let endpoint =
            builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
        if endpoint.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err("AWS_ENDPOINT_URL must start with https:// or http://".into());
        }
        let shown = endpoint.as_ref().filter(|endpoint| !endpoint.contains('@'));
        let server = shown.map_or("S3".to_owned(), |endpoint| format!("S3 at {endpoint}"));
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
        let store = builder
            .with_bucket_name(bucket)
            .with_config(Key::Client(ClientConfigKey::Timeout), "1h")
            .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
            .with_retry(RetryConfig { backoff, max_retries: 10, retry_timeout: RETRY_FOR })
            .build()?;
        let folder = Object::parse(folder)?;
        Ok(Self { store, folder, server, has_had_outage: false.into(), executor: BucketRuntime::new()? })
    }

    pub(super) fn take_outage(&self) -> bool {
        self.has_had_outage.swap(false, Relaxed)
    }

    /// Downloads an object, or a range that starts within it.
    pub(super) fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Vec<u8>> {
        let (store, object) = self.at(name);
        let bytes = range.as_ref().map_or(LARGE_FILE_BYTES, |range| range.end - range.start);
        let options = GetOptions::new().with_range(range);
        self.send(bytes, async move { Ok(store.get_opts(&object, options).await?.bytes().await?.into()) })
    }

    pub(super) fn get_all(&self, names: &[&str]) -> io::Result<Vec<Vec<u8>>> {
        let get = |(store, object): (AmazonS3, Object)| async move {
            Ok(store.get(&object).await?.bytes().await?.into())
        };
        let objects = Vec::from_iter(names.iter().map(|name| self.at(name)));
        let downloads = stream::iter(objects).map(get).buffered(CONCURRENT_REQUESTS).try_collect();
        self.send(LARGE_FILE_BYTES * names.len().min(4) as u64, downloads)
    }

    pub(super) fn size(&self, name: &str) -> io::Result<Option<u64>> {
        let (store, object) = self.at(name);
        match self.send(0, async move { store.head(&object).await }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(|meta| Some(meta.size)),
        }
    }

    /// Creates an object with a conditional write, which fails if the name is taken.
    pub(super) fn create(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let ((store, object), size) = (self.at(name), bytes.len() as u64);
        let put = async move { store.put_opts(&object, bytes.into(), PutMode::Create.into()).await };
        self.send(size, put).map(drop)
    }

    /// Overwrites an object with a short timeout. A failure doesn't count as an outage.
    pub(super) fn put_best_effort(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let (store, object) = self.at(name);
        let put = async move { store.put(&object, bytes.into()).await };
        self.executor.run(BEST_EFFORT_TIMEOUT, put)??.map(drop).map_err(io::Error::other)
    }

    /// Uploads local files, each under its name.
    pub(super) fn upload(&self, files: Vec<(&str, PathBuf)>) -> io::Result<()> {
        let bytes = files.iter().map(|(_, path)| path.metadata().map_or(0, |file| file.len())).sum();
        let files = Vec::from_iter(files.into_iter().map(|(name, path)| (self.at(name), path)));
        let put = |((store, object), path): ((AmazonS3, Object), PathBuf)| async move {
            // A local read error is no outage, so it is returned in the inner result.
            match std::fs::read(path) {
                Ok(bytes) => store.put(&object, bytes.into()).await.map(|_| Ok(())),
                Err(error) => Ok(Err(error)),
            }
        };
        let uploads = stream::iter(files).map(put).buffer_unordered(CONCURRENT_REQUESTS);
        self.send(bytes, uploads.try_collect::<Vec<_>>())?.into_iter().collect()
    }

    pub(super) fn delete(&self, names: &[&str]) -> io::Result<()> {
        let objects = Vec::from_iter(names.iter().map(|name| Ok(self.at(name).1)));
        let deletions = self.store.delete_stream(stream::iter(objects).boxed());
        self.send(names.len() as u64 * 1000, deletions.try_collect::<Vec<_>>()).map(drop)
    }

    pub(super) fn list(&self) -> io::Result<Vec<String>> {
        let (store, folder) = (self.store.clone(), self.folder.clone());
        let listing = async move { store.list_with_delimiter(Some(&folder)).await };
        let objects = self.send(LARGE_FILE_BYTES, listing)?.objects;
        Ok(objects.iter().filter_map(|meta| meta.location.filename().map(str::to_owned)).collect())
    }

    fn at(&self, name: &str) -> (AmazonS3, Object) {
        (self.store.clone(), self.folder.clone().join(name))
    }

    fn send<T: Send + 'static>(
        &self,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let timeout = BASE_TIMEOUT + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND);
        let (error, is_transient) = match self.executor.run(timeout, request)? {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => to_io_error(&self.server, &error),
            Err(_) => (io::Error::other(format!("{} doesn't answer", self.server)), true),
        };
        self.has_had_outage.fetch_or(is_transient, Relaxed);
        Err(error)
    }
}

/// Converts the client's error, and says whether it is transient. A response's body may quote a token, so it is left
/// out.
fn to_io_error(server: &str, error: &object_store::Error) -> (io::Error, bool) {
    use object_store::Error::*;
    let kind = match error {
        NotFound { .. } => io::ErrorKind::NotFound,
        AlreadyExists { .. } | Precondition { .. } => io::ErrorKind::AlreadyExists,
        _ => io::ErrorKind::Other,
    };
    let causes = || std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
    let rejection = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
    // The outer errors only repeat the address.
    let innermost = causes().last().unwrap_or(error).to_string();
    let Some(status) = rejection.and_then(RetryError::status) else {
        if let Some(code) = code_for_one_key(&innermost) {
            let advice = if code == "AccessDenied" { CHECK_CREDENTIALS } else { "" };
            let message = format!("{server} answers {code} when asked to delete a file{advice}");
            return (io::Error::other(message), TRANSIENT_CODES.contains(&code));
        }
        return (io::Error::new(kind, format!("{server}: {innermost}")), kind == io::ErrorKind::Other);
    };
    let code =
        innermost.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |it| it.0);
    let is_transient =
        status.is_server_error() || [408, 429].contains(&status.as_u16()) || TRANSIENT_CODES.contains(&code);
    let advice = match code {
        "NoSuchBucket" => ": make the bucket first",
        _ if status.is_redirection() => ": check AWS_REGION",
        _ if status.as_u16() == 403 => CHECK_CREDENTIALS,
        _ => "",
    };
    let answer = format!("{status} {code}");
    (io::Error::new(kind, format!("{server} answers {}{advice}", answer.trim_end())), is_transient)
}

/// S3's error code for one key of a bulk delete. `object_store` wraps that failure as `Error::Generic` around a private
/// type, so the code can only be taken from its text.
fn code_for_one_key(error: &str) -> Option<&str> {
    let rest = error.strip_prefix("DeleteObjects request failed for key ")?.strip_suffix(')')?;
    rest.rsplit_once("(code: ").map(|(_, code)| code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_executor_can_be_used_and_dropped_in_async_code() {
        let use_one = async { BucketRuntime::new().unwrap().run(BASE_TIMEOUT, async { 7 }).unwrap() };
        assert_eq!(Runtime::new().unwrap().block_on(use_one), Ok(7));
    }
}
