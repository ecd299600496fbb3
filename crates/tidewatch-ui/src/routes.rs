//! What each request is answered with.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use serde::Serialize;
use serde_json::json;
use tidewatch::Result;
use tidewatch::observe::{Observer, Phase, Upcoming};

use crate::access::Access;
use crate::history::History;
use crate::metrics::{self, Expected};

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Sampling interrupts the workers, so it is done no more often than this, however many pages are open.
const SAMPLE_EVERY: Duration = Duration::from_secs(4);

const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page.css", "text/css; charset=utf-8", include_str!("../page/page.css")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/charts.js", SCRIPT, include_str!("../page/charts.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/explain.js", SCRIPT, include_str!("../page/explain.js")),
    ("/graph.js", SCRIPT, include_str!("../page/graph.js")),
    ("/panels.js", SCRIPT, include_str!("../page/panels.js")),
    ("/words.js", SCRIPT, include_str!("../page/words.js")),
];

/// Even if a key did get into the page as markup, it could run nothing and reach nobody.
const HEADERS: [(&str, &str); 5] = [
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

pub(crate) struct Site {
    observer: Observer,
    access: Access,
    expected: Expected,
    history: Mutex<History>,
    upcoming: Mutex<Option<(Instant, Vec<Upcoming>)>>,
}

impl Site {
    pub(crate) fn new(observer: Observer, access: Access, expected: Expected) -> Self {
        Self { observer, access, expected, history: Mutex::default(), upcoming: Mutex::default() }
    }

    pub(crate) fn add_to_history(&self) {
        lock(&self.history).add(&self.observer.status());
    }

    /// It may wait for the job's workers, or read a checkpoint.
    pub(crate) fn answer(&self, request: &Parts) -> Response<String> {
        let path = request.uri.path();
        // These show no data, and a supervisor probes under whatever name it knows.
        let is_probe = ["/healthz", "/readyz"].contains(&path);
        if !is_probe && let Err(refusal) = self.access.check_host(&request.headers) {
            return response(StatusCode::FORBIDDEN, TEXT, refusal);
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "This page is read-only.\n");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match (path, FILES.iter().find(|file| file.0 == path)) {
            (_, Some(&(_, kind, content))) => response(StatusCode::OK, kind, content),
            ("/healthz", _) => verdict(!matches!(self.observer.status().phase, Phase::Failed { .. })),
            ("/readyz", _) => verdict(self.observer.status().phase == Phase::Running),
            _ if !self.access.is_authorized(&request.headers) => {
                let mut refusal =
                    response(StatusCode::UNAUTHORIZED, TEXT, "The token is missing or wrong.\n");
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                refusal
            }
            _ => self.data(path, request.uri.query().unwrap_or_default()).unwrap_or_else(|cause| {
                response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{cause}\n"))
            }),
        }
    }

    fn data(&self, path: &str, query: &str) -> Result<Response<String>> {
        let parameter =
            |name| form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == name).map(|pair| pair.1);
        match (path, parameter("key")) {
            ("/metrics", _) => Ok(response(
                StatusCode::OK,
                prometheus::TEXT_FORMAT,
                metrics::render(&self.observer.status(), &self.expected)?,
            )),
            ("/api/status", _) => {
                let after = parameter("after").and_then(|at| at.parse().ok()).unwrap_or(i64::MAX);
                as_json(
                    &json!({"status": self.observer.status(), "history": lock(&self.history).after(after)}),
                )
            }
            ("/api/upcoming", _) => {
                let mut kept = lock(&self.upcoming);
                if kept.as_ref().is_none_or(|(at, _)| at.elapsed() >= SAMPLE_EVERY) {
                    *kept = Some((Instant::now(), self.observer.upcoming()?));
                }
                as_json(&kept.as_ref().map(|(_, upcoming)| upcoming))
            }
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

pub(crate) fn verdict(is_well: bool) -> Response<String> {
    if is_well {
        response(StatusCode::OK, TEXT, "ok\n")
    } else {
        response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ok\n")
    }
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
