//! The server that the example looks its products up on.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{StatusCode, Uri};
use tidewatch::Result;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// Answers each request by its path, on a free port of 127.0.0.1, until the runtime is dropped.
pub fn serve<F>(answer: impl Fn(String) -> F + Clone + Send + Sync + 'static) -> Result<(Runtime, SocketAddr)>
where
    F: Future<Output = (StatusCode, &'static str)> + Send + 'static,
{
    let runtime = Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let routes = axum::Router::new().fallback(move |uri: Uri| answer(uri.path().to_owned()));
    runtime.spawn(async { axum::serve(listener, routes).await });
    Ok((runtime, address))
}

/// Product 1 is known, 2 fails at first, and 3 is never answered.
pub fn serve_catalog() -> Result<(Runtime, SocketAddr)> {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    serve(|path| async move {
        println!("server> GET {path}");
        match path.as_str() {
            "/products/1" => (StatusCode::OK, "tea"),
            "/products/2" if FAILED_ONCE.swap(true, Ordering::Relaxed) => (StatusCode::OK, "coffee"),
            "/products/2" => (StatusCode::SERVICE_UNAVAILABLE, ""),
            "/products/3" => std::future::pending().await,
            _ => (StatusCode::NOT_FOUND, ""),
        }
    })
}
