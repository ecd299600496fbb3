//! A blocking connection on which nothing waits for ever.

use std::pin::pin;
use std::time::{Duration, Instant};

use tidewatch::connector::SinkContext;
use tidewatch::{Result, Transient};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::Database;
use crate::failure::explain;

/// The server ends a transaction whose client is silent for this long, so that a frozen one blocks nobody.
pub(crate) const LONGEST_IDLE: &str = "5s";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A job that is stopping waits this long for a server, so that a healthy one gets the last rows.
const PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(10);
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Session {
    database: Database,
    context: Option<SinkContext>,
    /// `None` after a failure, when it isn't known what state the connection is in.
    live: Option<Live>,
}

struct Live {
    client: Client,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
    runtime: Runtime,
}

impl Session {
    pub(crate) fn connect(database: &Database, context: Option<&SinkContext>) -> Result<Self> {
        let tls = database.tls.connector()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connect = async { Ok(database.config.connect(tls).await?) };
        match runtime.block_on(within(database.connect_timeout(), context, connect)) {
            Ok((client, connection)) => {
                let live = Some(Live { client, connection: runtime.spawn(connection), runtime });
                Ok(Self { database: database.clone(), context: context.cloned(), live })
            }
            Err(cause) => {
                // Dropping it would wait for a name lookup that has hung.
                runtime.shutdown_background();
                Err(explain(database, cause))
            }
        }
    }

    /// Commits what `work` does, durably. A failure closes the connection, which rolls the transaction back.
    pub(crate) fn transaction<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let live =
            self.live.take().ok_or_else(|| Transient::new(format!("{}: not connected", self.database)))?;
        let transaction = async {
            live.client.batch_execute(&begin(self.database.timeout)).await?;
            let outcome = work(&live.client).await?;
            live.client.batch_execute("COMMIT").await?;
            Ok(outcome)
        };
        let outcome =
            live.runtime.block_on(within(self.database.timeout, self.context.as_ref(), transaction));
        self.live = outcome.is_ok().then_some(live);
        outcome.map_err(|cause| explain(&self.database, cause))
    }
}

/// Settings are local to the transaction, so they hold behind a pooler too.
///
/// The server gives up a little sooner than the client, since it can say why.
/// `remote_apply` is left as it is, because it is stricter than `on`.
fn begin(timeout: Duration) -> String {
    let millis = timeout.as_millis() * 9 / 10;
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL statement_timeout = {millis};
         SET LOCAL lock_timeout = {};
         SET LOCAL idle_in_transaction_session_timeout = '{LONGEST_IDLE}';
         SELECT set_config('synchronous_commit', 'on', true)
         WHERE current_setting('synchronous_commit') <> 'remote_apply'",
        millis / 3
    )
}

async fn within<T>(
    limit: Duration,
    context: Option<&SinkContext>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (began, mut work) = (Instant::now(), pin!(work));
    loop {
        match (timeout(LOOK_EVERY, &mut work).await, context) {
            (Ok(outcome), _) => return outcome,
            _ if began.elapsed() >= limit => {
                return Err(Transient::new(format!("no answer within {limit:?}")).into());
            }
            (_, Some(context)) if began.elapsed() >= PATIENCE_WHEN_STOPPING => {
                context.pause(Duration::ZERO)?
            }
            _ => {}
        }
    }
}

/// Says goodbye, or the server would log a lost connection.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Live { client, connection, runtime }) = self.live.take() {
            drop(client);
            let _ = runtime.block_on(async { timeout(GOODBYE_TIMEOUT, connection).await });
        }
    }
}
