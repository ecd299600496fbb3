//! Which failures may pass, and what to call them.

use std::error::Error;
use std::fmt::Display;
use std::{io, iter};

use tidewatch::{Cause, Transient};

/// Connection failures, rolled-back transactions, lack of resources, shutdowns and time-outs, and the server's I/O.
const PASSING_CLASSES: [&str; 5] = ["08", "40", "53", "57", "58"];
/// Read-only, idle or too long in a transaction, an object in use, and a lock not to be had.
const PASSING_CODES: [&str; 5] = ["25006", "25P03", "25P04", "55006", "55P03"];
/// A detail can quote a whole row.
const LONGEST_DETAIL_CHARS: usize = 300;

/// Says which database failed and why, and marks the error if waiting may mend it.
pub(crate) fn explain(database: &impl Display, cause: Cause) -> Cause {
    let (text, may_pass) = match cause.downcast_ref::<tokio_postgres::Error>() {
        Some(error) => (describe(error), may_pass(error)),
        None => (cause.to_string(), cause.is::<Transient>()),
    };
    let text = format!("{database}: {text}");
    if may_pass { Transient::new(text).into() } else { text.into() }
}

fn describe(error: &tokio_postgres::Error) -> String {
    let Some(refusal) = error.as_db_error() else {
        let text = with_causes(error);
        let advice = if text.ends_with("password missing") { ": set PGPASSWORD" } else { "" };
        return text + advice;
    };
    let detail = refusal.detail().map(|detail| format!(". {detail:.LONGEST_DETAIL_CHARS$}"));
    format!("{} (SQLSTATE {}){}", refusal.message(), refusal.code().code(), detail.unwrap_or_default())
}

fn may_pass(error: &tokio_postgres::Error) -> bool {
    if let Some(code) = error.code() {
        return is_passing_code(code.code());
    }
    error.is_closed()
        || causes(error).any(|cause| match cause.downcast_ref::<openssl::ssl::Error>() {
            // Any other broken handshake may be a server that went away in the middle.
            Some(tls) => !tls.to_string().contains("certificate verify failed"),
            None => {
                cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() != io::ErrorKind::InvalidInput)
            }
        })
}

fn is_passing_code(code: &str) -> bool {
    PASSING_CODES.contains(&code) || PASSING_CLASSES.iter().any(|class| code.starts_with(class))
}

/// The client's own messages leave out their causes, and OpenSSL's repeat them.
pub(crate) fn with_causes(error: &tokio_postgres::Error) -> String {
    causes(error).take(2).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn causes(error: &tokio_postgres::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &dyn Error), |&error| error.source())
}

#[cfg(test)]
mod tests {
    use tokio_postgres::error::SqlState as S;

    use super::*;

    #[test]
    fn only_what_waiting_may_mend_is_passing() {
        let passing = [
            S::ADMIN_SHUTDOWN,
            S::CANNOT_CONNECT_NOW,
            S::T_R_DEADLOCK_DETECTED,
            S::TOO_MANY_CONNECTIONS,
            S::DISK_FULL,
            S::READ_ONLY_SQL_TRANSACTION,
            S::LOCK_NOT_AVAILABLE,
            S::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        ];
        assert!(passing.iter().all(|state| is_passing_code(state.code())));
        let lasting =
            [S::INVALID_PASSWORD, S::INSUFFICIENT_PRIVILEGE, S::UNIQUE_VIOLATION, S::UNDEFINED_TABLE];
        assert!(!lasting.iter().any(|state| is_passing_code(state.code())));
    }
}
