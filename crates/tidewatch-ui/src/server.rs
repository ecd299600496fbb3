//! The thread that takes connections.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tidewatch::Result;
use tidewatch::observe::Observer;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

use crate::access::Access;
use crate::metrics::Expected;
use crate::routes::{self, Site};

/// The job needs the process's other file descriptors, and its cores.
const MOST_CONNECTIONS: usize = 64;
const MOST_ANSWERS_AT_ONCE: usize = 8;
/// Also how long an idle connection is kept.
const REQUEST_WITHIN: Duration = Duration::from_secs(10);
const HISTORY_EVERY: Duration = Duration::from_millis(500);

/// A page that is being served, until this is dropped.
pub struct Ui {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Ui {
    /// Serves what `observer` sees at `PORT` on loopback, or at `HOST:PORT`. Port 0 takes any that is free.
    ///
    /// # Errors
    /// If the address can't be had, or is not loopback and `access` has no token.
    pub fn serve(address: &str, observer: &Observer, access: Access) -> Result<Self> {
        Self::serve_expecting(address, observer, access, Expected::default())
    }

    /// The same, with the metrics of what is `expected` there before the job has been built.
    ///
    /// # Errors
    /// As for [`serve`](Self::serve).
    pub fn serve_expecting(
        address: &str,
        observer: &Observer,
        mut access: Access,
        expected: Expected,
    ) -> Result<Self> {
        let socket = access.admit(address)?;
        let listener = std::net::TcpListener::bind(socket).map_err(|error| format!("{socket}: {error}"))?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(MOST_ANSWERS_AT_ONCE)
            .enable_all()
            .build()?;
        let (address, site) =
            (listener.local_addr()?, Arc::new(Site::new(observer.clone(), access, expected)));
        let listener = {
            let _within = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(keep_history(Arc::clone(&site)));
        runtime.spawn(accept(listener, site));
        let (end, ended) = oneshot::channel();
        let thread = thread::Builder::new().name("tidewatch-ui".to_owned()).spawn(move || {
            _ = runtime.block_on(ended);
            runtime.shutdown_background();
        })?;
        Ok(Self { address, running: Some((end, thread)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.running.take() {
            drop(end);
            _ = thread.join();
        }
    }
}

async fn keep_history(site: Arc<Site>) {
    loop {
        site.add_to_history();
        tokio::time::sleep(HISTORY_EVERY).await;
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = Arc::clone(&room).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of descriptors, or the client has already left.
            tokio::time::sleep(HISTORY_EVERY).await;
            continue;
        };
        let site = Arc::clone(&site);
        let service = service_fn(move |request: Request<_>| {
            let (site, (request, _)) = (Arc::clone(&site), request.into_parts());
            async move {
                let answered = tokio::task::spawn_blocking(move || site.answer(&request)).await;
                Ok::<_, Infallible>(answered.unwrap_or_else(|_| routes::verdict(false)))
            }
        });
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            // A failed connection is its client's matter.
            _ = http
                .timer(TokioTimer::new())
                .header_read_timeout(REQUEST_WITHIN)
                .serve_connection(TokioIo::new(stream), service)
                .await;
            drop(place);
        });
    }
}
