//! Asks a running job's web server, for the subcommands that take `--ui ADDRESS`.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tidewatch_monitor::Error;
use tidewatch_ui::TOKEN_VARIABLE;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LARGEST_ANSWER_BYTES: u64 = 1 << 30;

/// The JSON at `/api/ENDPOINT` of the job whose `--ui` is `address`.
pub fn get<T: DeserializeOwned>(
    address: &str,
    endpoint: &str,
    parameters: &[(&str, String)],
) -> Result<T, Error> {
    let failed = |cause| Error::File { name: format!("--ui {address}"), cause };
    let (status, body) = request(address, endpoint, parameters).map_err(failed)?;
    let first_line = body.lines().next().unwrap_or_default();
    Err(failed(match status {
        200 if let Ok(answer) = serde_json::from_str(&body) => return Ok(answer),
        200 => "what answers there is no job of this version of Tidewatch".to_owned(),
        400 => return Err(Error::Usage(first_line.to_owned())),
        401 if std::env::var_os(TOKEN_VARIABLE).is_some() => {
            format!("the token in {TOKEN_VARIABLE} is not the job's")
        }
        401 => format!("it needs the job's token in {TOKEN_VARIABLE}"),
        404 => format!(
            "it has no /api/{endpoint}, so it is not a deadline or silence job of this version of Tidewatch"
        ),
        409 | 503 => first_line.to_owned(),
        _ => format!("it answers {status}: {first_line}"),
    }))
}

/// Returns the status and the body.
fn request(address: &str, endpoint: &str, parameters: &[(&str, String)]) -> Result<(u16, String), String> {
    let page = match address.trim_end_matches('/') {
        url if url.starts_with("http://") => url.to_owned(),
        url if url.contains("://") => {
            return Err("it must be PORT, HOST:PORT or an http:// address".to_owned());
        }
        port if !port.trim_start_matches(':').contains(':') => {
            format!("http://127.0.0.1:{}", port.trim_start_matches(':'))
        }
        host_and_port => format!("http://{host_and_port}"),
    };
    // No proxy is used, since it would see the records and the token.
    let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = agent.timeout_global(Some(ANSWER_WITHIN)).build().new_agent();
    let mut request = agent
        .get(format!("{page}/api/{endpoint}"))
        .query_pairs(parameters.iter().map(|(name, value)| (name, value)));
    if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    let mut response = request.call().map_err(|error| match error {
        ureq::Error::Timeout(_) => {
            "the job doesn't answer, and may be frozen. --state reads its folder instead".to_owned()
        }
        error => format!("no job answers there ({error}). Was it started with --ui?"),
    })?;
    let body = response.body_mut().with_config().limit(LARGEST_ANSWER_BYTES);
    let body = body.read_to_string().map_err(|error| error.to_string())?;
    Ok((response.status().as_u16(), body))
}
