//! Routes each HTTP request to its response: the page's files, the probes, the metrics and the JSON API.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use serde::Serialize;
use serde_json::json;
use tidewatch::Result;
use tidewatch::observe::{Observer, Phase, Upcoming};

use crate::access::Access;
use crate::cases::Cases;
use crate::history::History;
use crate::metrics::{self, Expected};

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// How long `/api/upcoming` is cached. Sampling timers interrupts the workers, and many pages may be open.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(4);

/// The page's files: path, content type and content.
const ASSETS: [(&str, &str, &str); 14] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page.css", "text/css; charset=utf-8", include_str!("../page/page.css")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/api.js", SCRIPT, include_str!("../page/api.js")),
    ("/cases.js", SCRIPT, include_str!("../page/cases.js")),
    ("/charts.js", SCRIPT, include_str!("../page/charts.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/explain.js", SCRIPT, include_str!("../page/explain.js")),
    ("/graph.js", SCRIPT, include_str!("../page/graph.js")),
    ("/health.js", SCRIPT, include_str!("../page/health.js")),
    ("/panels.js", SCRIPT, include_str!("../page/panels.js")),
    ("/rules.js", SCRIPT, include_str!("../page/rules.js")),
    ("/words.js", SCRIPT, include_str!("../page/words.js")),
];

/// Sent with every response. Even if a key were injected into the page as markup, it could run no script and send nothing.
const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// The request handler, and the state that all connections share.
pub(crate) struct Router {
    observer: Observer,
    access: Access,
    expected: Expected,
    history: Mutex<History>,
    pub(crate) cases: OnceLock<Cases>,
    /// The latest sample of the timers, and when it was taken.
    upcoming: Mutex<Option<(Instant, Vec<Upcoming>)>>,
}

impl Router {
    pub(crate) fn new(observer: Observer, access: Access, expected: Expected) -> Self {
        Self {
            observer,
            access,
            expected,
            history: Mutex::default(),
            cases: OnceLock::new(),
            upcoming: Mutex::default(),
        }
    }

    pub(crate) fn add_to_history(&self) {
        lock(&self.history).add(&self.observer.status());
    }

    /// Handles one request. This can block, waiting for the job's workers or reading a checkpoint.
    pub(crate) fn respond(&self, request: &Parts) -> Response<String> {
        let path = request.uri.path();
        // Probes skip the host check: they show no data, and an orchestrator may use any host name.
        let is_probe = ["/healthz", "/readyz"].contains(&path);
        if !is_probe && let Err(refusal) = self.access.check_host(&request.headers) {
            return response(StatusCode::FORBIDDEN, TEXT, refusal);
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "This page is read-only.\n");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match (path, ASSETS.iter().find(|file| file.0 == path)) {
            (_, Some(&(_, content_type, content))) => response(StatusCode::OK, content_type, content),
            ("/healthz", _) => health_response(!matches!(self.observer.status().phase, Phase::Failed { .. })),
            ("/readyz", _) => health_response(self.observer.status().phase == Phase::Running),
            _ if !self.access.is_authorized(&request.headers) => {
                let mut refusal =
                    response(StatusCode::UNAUTHORIZED, TEXT, "The token is missing or wrong.\n");
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                refusal
            }
            _ => self.respond_with_data(path, request.uri.query().unwrap_or_default()).unwrap_or_else(
                |cause| response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{cause}\n")),
            ),
        }
    }

    fn respond_with_data(&self, path: &str, query: &str) -> Result<Response<String>> {
        let parameter =
            |name| form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1);
        match (path, parameter("key")) {
            ("/metrics", _) => {
                let text = metrics::render(&self.observer.status(), &self.expected)?;
                Ok(response(StatusCode::OK, prometheus::TEXT_FORMAT, text))
            }
            ("/api/status", _) => {
                let after = parameter("after").and_then(|at| at.parse().ok()).unwrap_or(i64::MAX);
                let (status, history) = (self.observer.status(), lock(&self.history).after(after));
                as_json(&json!({"status": status, "history": history}))
            }
            ("/api/upcoming", _) => {
                let mut cached = lock(&self.upcoming);
                if cached.as_ref().is_none_or(|(at, _)| at.elapsed() >= SAMPLE_INTERVAL) {
                    *cached = Some((Instant::now(), self.observer.upcoming()?));
                }
                as_json(&cached.as_ref().map(|(_, upcoming)| upcoming))
            }
            ("/api/cases", _) if let Some(cases) = self.cases.get() => Ok(match cases.answer(query) {
                Ok(json) => response(StatusCode::OK, "application/json", json),
                Err((status, sentence)) => response(status, TEXT, sentence + "\n"),
            }),
            ("/api/explain", Some(key)) => as_json(&self.observer.explain(&key)?),
            ("/api/explain", None) => {
                Ok(response(StatusCode::BAD_REQUEST, TEXT, "Give a key: /api/explain?key=KEY\n"))
            }
            _ => Ok(response(StatusCode::NOT_FOUND, TEXT, "There is nothing here.\n")),
        }
    }
}

fn as_json(value: &impl Serialize) -> Result<Response<String>> {
    Ok(response(StatusCode::OK, "application/json", serde_json::to_string(value)?))
}

pub(crate) fn health_response(is_healthy: bool) -> Response<String> {
    if is_healthy {
        response(StatusCode::OK, TEXT, "ok\n")
    } else {
        response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ok\n")
    }
}

fn response(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in [("content-type", content_type)].into_iter().chain(SECURITY_HEADERS) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
