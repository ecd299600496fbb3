//! A blocking wrapper around the asynchronous client, with a timeout on every call.

use std::pin::pin;
use std::time::{Duration, Instant};

use tidewatch::connector::SinkContext;
use tidewatch::{Result, Transient};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};

use crate::Database;
use crate::catalog::text;
use crate::errors::explain;

/// The server ends a transaction that is idle for this long, so that a frozen job's locks block nobody.
pub(crate) const IDLE_TIMEOUT: &str = "5s";
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A job that is stopping waits this long for a server, so that a healthy one gets the last rows.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Session {
    database: Database,
    context: Option<SinkContext>,
    /// `None` after a failure, which leaves the connection in an unknown state.
    connection: Option<Connection>,
}

struct Connection {
    client: Client,
    task: ConnectionTask,
    runtime: Runtime,
}

/// The Tokio task that does a client's I/O.
type ConnectionTask = JoinHandle<Result<(), tokio_postgres::Error>>;

impl Session {
    /// Connects to the first server that takes writes. If none does, a permanent error wins over a transient one.
    pub(crate) fn connect(database: &Database, context: Option<&SinkContext>) -> Result<Self> {
        let (runtime, mut failures) = (Builder::new_current_thread().enable_all().build()?, Vec::new());
        for config in database.configs() {
            let attempt = run_within(database.connect_timeout(), context, log_in(database, config));
            match runtime.block_on(attempt) {
                Ok((client, task)) => {
                    let connection = Some(Connection { client, task, runtime });
                    return Ok(Self { database: database.clone(), context: context.cloned(), connection });
                }
                Err(cause) => failures.push(explain(database, cause)),
            }
        }
        // Dropping the runtime would wait for a DNS lookup that has hung.
        runtime.shutdown_background();
        Err(failures.into_iter().min_by_key(|cause| cause.is::<Transient>()).ok_or("no host is named")?)
    }

    /// Commits what `work` does, durably. A failure closes the connection, which rolls the transaction back.
    pub(crate) fn transaction<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let Self { database, context, connection } = self;
        let taken = connection.take().ok_or_else(|| Transient::new(format!("{database}: not connected")))?;
        let Connection { client, runtime, .. } = &taken;
        let transaction = async {
            client.batch_execute(&begin(database.timeout)).await?;
            for (name, value) in &database.server_settings {
                client.execute_typed("SELECT set_config($1, $2, true)", &[text(name), text(value)]).await?;
            }
            let outcome = work(client).await?;
            client.batch_execute("COMMIT").await?;
            Ok(outcome)
        };
        let outcome = runtime.block_on(run_within(database.timeout, context.as_ref(), transaction));
        *connection = outcome.is_ok().then_some(taken);
        outcome.map_err(|cause| explain(database, cause))
    }
}

async fn log_in(database: &Database, mut config: Config) -> Result<(Client, ConnectionTask)> {
    let mut connected = config.connect(database.tls.connector(config.get_ssl_mode())?).await;
    let is_tcp = matches!(config.get_hosts(), [Host::Tcp(_)]);
    if database.tls.is_fallback && is_tcp && connected.is_err() {
        // With `Require`, a server that has no TLS would report that, and not why it rejected the login.
        connected = config.ssl_mode(SslMode::Prefer).connect(database.tls.connector(SslMode::Prefer)?).await;
    }
    let (client, task) = connected?;
    Ok((client, tokio::spawn(task)))
}

/// The SQL that begins a transaction. Its settings are local to the transaction, so they hold behind a pooler too.
///
/// The server times out a little before the client, since its error says why. Commits are made synchronous, but
/// `remote_apply` is left as it is, because it is stricter than `on`.
fn begin(timeout: Duration) -> String {
    let millis = timeout.as_millis() * 9 / 10;
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL statement_timeout = {millis};
         SET LOCAL lock_timeout = {};
         SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TIMEOUT}';
         SELECT set_config('synchronous_commit', 'on', true)
         WHERE current_setting('synchronous_commit') <> 'remote_apply'",
        millis / 3
    )
}

async fn run_within<T>(
    limit: Duration,
    context: Option<&SinkContext>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (began, mut work) = (Instant::now(), pin!(work));
    loop {
        match (timeout(STOP_CHECK_INTERVAL, &mut work).await, context) {
            (Ok(outcome), _) => return outcome,
            _ if began.elapsed() >= limit => {
                return Err(Transient::new(format!("no answer within {limit:?}")).into());
            }
            (_, Some(context)) if began.elapsed() >= STOP_TIMEOUT => context.pause(Duration::ZERO)?,
            _ => {}
        }
    }
}

/// Closes the connection properly, or the server would log it as lost.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Connection { client, task, runtime }) = self.connection.take() {
            drop(client);
            let _ = runtime.block_on(async { timeout(CLOSE_TIMEOUT, task).await });
        }
    }
}
