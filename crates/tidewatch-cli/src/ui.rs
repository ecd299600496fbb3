//! The web page that `--ui` serves.

use std::net::Ipv4Addr;

use tidewatch::observe::{Observer, OperatorKind, OperatorStatus};
use tidewatch_monitor::{Error, JobSpec};
use tidewatch_ui::{Access, Expected, Ui};

use crate::output::Output;

/// The operators that the page shows until the job has started, which may take long if a server is unreachable.
pub fn expected(spec: &JobSpec, outputs: &[Output]) -> Expected {
    let mut operators = spec.idle_operators();
    operators.extend(outputs.iter().map(|output| OperatorStatus::idle(&output.id(), OperatorKind::Sink)));
    Expected { checkpoints: spec.state.is_some(), operators }
}

pub fn serve(address: &str, observer: &Observer, expected: Expected) -> Result<Ui, Error> {
    Ui::serve_expecting(address, observer, Access::from_environment(), expected)
        .map_err(|cause| Error::Usage(format!("--ui: {cause}")))
}

/// The address at which this machine reaches the page.
pub fn local_address(ui: &Ui) -> String {
    let mut address = ui.address();
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address.to_string()
}
