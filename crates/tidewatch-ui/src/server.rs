//! Serves the page. Its handlers can block, so they run on a small pool of threads.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use tidewatch::Result;
use tidewatch::observe::Observer;
use tidewatch_http::{Connections, Server};

use crate::access::Access;
use crate::cases::{Cases, NoCases};
use crate::metrics::Expected;
use crate::routes::{self, Router};

const MAX_CONNECTIONS: usize = 64;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const HISTORY_INTERVAL: Duration = Duration::from_millis(500);

/// A running server of the page, the metrics and the health checks. Dropping it stops the server.
pub struct Ui(Server, Arc<Router>);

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
        let listener = TcpListener::bind(socket).map_err(|error| format!("{socket}: {error}"))?;
        let router = Arc::new(Router::new(observer.clone(), access, expected));
        let (history, own_router) = (record_history(Arc::clone(&router)), Arc::clone(&router));
        let respond = move |request: Request<_>| {
            let (router, (request, _)) = (Arc::clone(&router), request.into_parts());
            async move {
                let response = tokio::task::spawn_blocking(move || router.respond(&request)).await;
                response.unwrap_or_else(|_| routes::health_response(false))
            }
        };
        let connections =
            Connections { most: MAX_CONNECTIONS, idle_timeout: IDLE_TIMEOUT, on_refused: Box::new(|| {}) };
        let server = Server::start("tidewatch-ui", listener, connections, respond)?;
        server.spawn(history);
        Ok(Self(server, own_router))
    }

    /// Has `list` answer `/api/cases`, from the request's parameters. The JSON is the command's, and may change with any release.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cases(
        self,
        list: impl Fn(&[(String, String)]) -> Result<String, NoCases> + Send + Sync + 'static,
    ) -> Self {
        _ = self.1.cases.set(Cases::new(Box::new(list)));
        self
    }

    /// The address that the server listens on, with the port that it was given if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }
}

async fn record_history(router: Arc<Router>) {
    loop {
        router.add_to_history();
        tokio::time::sleep(HISTORY_INTERVAL).await;
    }
}
