//! The HTTP server: one thread that accepts connections, and a small pool for the handlers, which can block.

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
use crate::routes::{self, Router};

/// Connections and handler threads are bounded, to leave the process's file descriptors and cores to the job.
const MAX_CONNECTIONS: usize = 64;
const MAX_HANDLER_THREADS: usize = 8;
/// How long a client has to send a request's headers, and so how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const HISTORY_INTERVAL: Duration = Duration::from_millis(500);

/// A running server of the page, the metrics and the health checks. Dropping it stops the server.
pub struct Ui {
    address: SocketAddr,
    /// The channel whose closing stops the server, and the server's thread.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Ui {
    /// Serves what `observer` sees at `PORT` on loopback, or at `HOST:PORT`. Port 0 takes any that is free.
    ///
    /// # Errors
    /// If the address can't be bound, or is not loopback and `access` has no token.
    pub fn serve(address: &str, observer: &Observer, access: Access) -> Result<Self> {
        Self::serve_expecting(address, observer, access, Expected::default())
    }

    /// Like [`serve`](Self::serve), but the `expected` metrics exist, at 0, before the job has been built.
    ///
    /// # Errors
    /// As for [`serve`](Self::serve).
    pub fn serve_expecting(
        address: &str,
        observer: &Observer,
        mut access: Access,
        expected: Expected,
    ) -> Result<Self> {
        let socket = access.resolve_address(address)?;
        let listener = std::net::TcpListener::bind(socket).map_err(|error| format!("{socket}: {error}"))?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(MAX_HANDLER_THREADS)
            .enable_all()
            .build()?;
        let address = listener.local_addr()?;
        let router = Arc::new(Router::new(observer.clone(), access, expected));
        let listener = {
            let _entered = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(record_history(Arc::clone(&router)));
        runtime.spawn(accept(listener, router));
        let (shutdown, on_shutdown) = oneshot::channel();
        let thread = thread::Builder::new().name("tidewatch-ui".to_owned()).spawn(move || {
            _ = runtime.block_on(on_shutdown);
            runtime.shutdown_background();
        })?;
        Ok(Self { address, running: Some((shutdown, thread)) })
    }

    /// The address that the server listens on, with the port that it was given if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        if let Some((shutdown, thread)) = self.running.take() {
            drop(shutdown);
            _ = thread.join();
        }
    }
}

async fn record_history(router: Arc<Router>) {
    loop {
        router.add_to_history();
        tokio::time::sleep(HISTORY_INTERVAL).await;
    }
}

async fn accept(listener: TcpListener, router: Arc<Router>) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of descriptors, or the client has already left.
            tokio::time::sleep(HISTORY_INTERVAL).await;
            continue;
        };
        let router = Arc::clone(&router);
        let service = service_fn(move |request: Request<_>| {
            let (router, (request, _)) = (Arc::clone(&router), request.into_parts());
            async move {
                let response = tokio::task::spawn_blocking(move || router.respond(&request)).await;
                Ok::<_, Infallible>(response.unwrap_or_else(|_| routes::health_response(false)))
            }
        });
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            // A failed connection affects only its client, so the error is ignored.
            _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(permit);
        });
    }
}
